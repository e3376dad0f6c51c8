"""Runs `fit` until it would start training, and prints the megabytes of its mapped cells."""

import sys
from unittest.mock import patch

import streamppm


def stop(trainer, matrix, *_):
    print(
        sum(side.columns.nbytes + side.values.nbytes for side in (matrix.users, matrix.items)) / 1e6
    )
    sys.exit()


if __name__ == "__main__":
    log, temp_dir = sys.argv[1:]
    with patch("streamppm.training.fitting.train", stop):
        streamppm.fit(log, temp_dir=temp_dir)

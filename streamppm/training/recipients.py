"""The users for whom lists are wanted."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from streamppm.accumulators.numbering import Numbering
from streamppm.engine.labels import ids_of, labels_of
from streamppm.errors import RunWarning
from streamppm.training.matrix import locate
from streamppm.training.trained import Ids
from streamppm_connectors.errors import quoted
from streamppm_connectors.reading import MISSING
from streamppm_native.arrays import Ints, rows_where, to_arrow

_NAMED = 3  # unknown users in a warning


class Recipients(NamedTuple):
    ids: pa.Array
    positions: Ints  # in the model; −1 for a user that it never saw

    @classmethod
    def of(cls, known: Ids, columns: Iterable[pa.Array] | None) -> Self:
        """Each user once, in the order given, or else all. An empty id is nobody."""
        if columns is None:
            return cls(known.ids, np.arange(len(known.keys)))
        numbering, found, labels = Numbering(), [np.empty(0, np.int64)], []
        for column in columns:
            rows = numbering.add(keys := known.keys_of(column))
            rows = rows[keys[rows] != MISSING]
            found.append(keys[rows])
            new = rows[locate(known.keys, keys[rows]) < 0]
            labels.append(labels_of(column.take(to_arrow(new)), keys[new]))
        positions = locate(known.keys, keys := np.concatenate(found))
        is_new = positions < 0
        sides = [known.ids, ids_of(keys[is_new], labels)]
        kind = pa.int64() if all(side.type == pa.int64() for side in sides) else pa.large_string()
        places = np.where(is_new, len(known.keys) + np.cumsum(is_new) - 1, positions)
        ids = pa.concat_arrays([side.cast(kind) for side in sides])
        return cls(ids.take(to_arrow(places)), positions)

    def warnings(self) -> Iterator[RunWarning]:
        if count := len(new := rows_where(self.ids, self.positions < 0)):
            named = ", ".join(quoted(str(each)) for each in new[:_NAMED].to_pylist())
            named += ", ..." if count > _NAMED else "."
            yield RunWarning(
                "unknown_users",
                f"{count:,} of the {len(self.ids):,} users {'is' if count == 1 else 'are'} unknown "
                f"to the model, and got the most popular items: {named}",
            )

"""From a saved model to a file of lists."""

import os
from pathlib import Path

from streamppm.errors import InputError, RunWarning
from streamppm.report.lists import check_list_file, write_lists
from streamppm.state.folder import find_log
from streamppm.training.matrix import locate
from streamppm.training.recipients import Recipients
from streamppm.training.recommending import recommendations, schema_of
from streamppm.training.storage import read_model
from streamppm.training.trained import NOT_FOR_RANKING
from streamppm_connectors.reading import FIX, listed_users


def recommend_to_file(
    model: Path, out: Path, n: int, users: str | None, include_seen: bool = False
) -> tuple[str, list[RunWarning]]:
    """Returns a sentence on what it wrote, and the warnings."""
    check_list_file(out := Path(os.path.expanduser(out)))
    source, trained = None if users is None else find_log(users), read_model(model)
    given = source and listed_users(source, lambda keys: locate(trained.users.keys, keys) >= 0)
    recipients = Recipients.of(trained.users, given)
    if not len(recipients.ids):  # as a failed query leaves it; last night's lists are worth more
        raise InputError(f"{users} lists no user, so nothing was written. {FIX}")
    tables = recommendations(trained, recipients, n, include_seen)
    rows, warnings = write_lists(tables, schema_of(trained, recipients), out)
    wrote = f"Wrote {rows:,} rows to {out}: up to {n:,} for each of {len(recipients.ids):,} users."
    if trained.predicts_values:
        warnings.append(NOT_FOR_RANKING)
    return wrote, [*recipients.warnings(), *warnings]

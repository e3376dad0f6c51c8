"""Results go to stdout; progress and warnings to stderr."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from streamppm import progress
from streamppm.version import SCHEMA
from streamppm_connectors.urls import without_secrets

if TYPE_CHECKING:
    from streamppm.estimators.results import Note


def show_progress(quiet: bool) -> None:
    progress.shown.set(not quiet)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_json_error(message: str) -> None:
    print_json({"schema": SCHEMA, "error": {"message": without_secrets(message)}})


def print_warnings(warnings: Iterable["Note"]) -> None:
    from streamppm.report.terminal import warning_lines

    sys.stdout.flush()
    for line in warning_lines(warnings):
        print(line, file=sys.stderr)

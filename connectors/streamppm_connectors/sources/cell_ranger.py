"""Cell Ranger's three files, which make one matrix."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from streamppm_connectors.errors import InputError
from streamppm_connectors.formats.files import LogFile
from streamppm_connectors.sources.table_formats import DeltaFolder

# Public archives put a sample's name before each, and a URL may have a query after it.
NAME = re.compile(r"(.*)(matrix\.mtx|barcodes\.tsv|features\.tsv|genes\.tsv)(?:\.\w+)?(\?.*)?")


def with_labels_joined(files: Sequence[LogFile | DeltaFolder]) -> list[LogFile | DeltaFolder]:
    """The files, with those that name a matrix's rows and columns as that matrix's labels."""
    samples: dict[tuple[str, ...], dict[str, LogFile]] = defaultdict(dict)
    for file in files:
        if isinstance(file, LogFile) and (found := _named(file)):
            samples[found.group(1, 3)][found[2].split(".")[0].replace("genes", "features")] = file
    whole = [sample for sample in samples.values() if "matrix" in sample and len(sample) > 1]
    if not whole:
        return list(files)
    matrix = whole[0]["matrix"]
    if len(whole) > 1:
        raise InputError(
            f"{matrix.name} and {whole[1]['matrix'].name} are two Cell Ranger matrices, in which "
            "one barcode may be two cells, or one cell counted twice. Give the folder of one, or "
            "join them with anndata.concat and pass the result from Python."
        )
    for lacking in {"features", "barcodes"} - whole[0].keys():
        raise InputError(
            f"{matrix.name} seems to be Cell Ranger's, and lacks its {lacking}.tsv. Restore that, "
            "or name the matrix's file alone, with --user 2 if its columns are the cells."
        )
    labelled = replace(matrix, labels=(whole[0]["features"], whole[0]["barcodes"]))
    sample = next(key for key, each in samples.items() if each is whole[0])
    is_its = [(name := _named(file)) and name.group(1, 3) == sample for file in files]
    pairs = zip(files, is_its, strict=True)
    return [
        labelled if file is matrix else file for file, its in pairs if file is matrix or not its
    ]


def _named(file: LogFile | DeltaFolder) -> re.Match[str] | None:
    return NAME.fullmatch(file.name if file.filesystem else file.path)

"""The files that a path, a folder, a glob or a URL stands for."""

import glob
import os
import posixpath
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from streamppm_connectors.errors import InputError, first_line
from streamppm_connectors.formats.files import LogFile, Pipe

# Takes a local folder and whether the user named it, and says whether to look inside.
FolderFilter = Callable[[str, bool], bool]
NOT_DATA = re.compile(
    r"(?i)\..*|_[^=]*|.*\.(crc|md)|.*_\$folder\$|(readme|licen[cs]e)(\.txt)?|thumbs\.db|desktop\.ini"
)
# Their folders keep files whose rows have been deleted or replaced.
TABLE_FORMATS = {
    "_delta_log": ("a Delta", "deltalake.DeltaTable(path).to_pyarrow_dataset()"),
    "metadata/*.metadata.json": ("an Iceberg", "table.scan().to_arrow_batch_reader()"),
    ".hoodie": ("a Hudi", "HudiTable(path).read_snapshot()"),
}


def list_files(locations: Iterable[str], enter: FolderFilter) -> list[LogFile]:
    """In the order given, with a folder's files in natural order. Each file comes once."""
    files: dict[str, LogFile] = {}
    for location in locations:
        for file in _files_at(location, enter):
            local = file.filesystem is None and file.pipe is None
            files.setdefault(os.path.realpath(file.path) if local else file.path, file)
    return list(files.values())


def _files_at(location: str, enter: FolderFilter) -> list[LogFile]:
    if location == "-":
        return [LogFile("standard input", "-", 0, pipe=Pipe(sys.stdin.buffer))]
    try:
        place = _Remote(location) if "://" in location else _Local(location, enter)
        roots = place.roots()
        if not roots:
            raise InputError(f"{location}: no such file or folder. Check the path.")
        refuse_table_format = cache(lambda folder: _refuse_table_format(place, folder))
        files = []
        for root in sorted(roots, key=_natural):
            for file in sorted(place.files_under(root), key=lambda file: _natural(file.path)):
                if file.pipe is None:
                    refuse_table_format(_table_root(file.path))
                files.append(file)
        return files
    except InputError:
        raise
    except Exception as error:  # each remote file system raises errors of its own
        raise InputError(
            f"{location} cannot be listed: {first_line(error)}. Check the path and your access."
        ) from None


def _natural(path: str) -> list[Any]:
    """So that day2 comes before day10."""
    pieces = re.split(r"([0-9]+)", path)
    return [[int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], path]


def _table_root(path: str) -> str:
    folder = posixpath.dirname(path.replace(os.sep, "/"))
    while "=" in posixpath.basename(folder):
        folder = posixpath.dirname(folder)
    return folder


def _refuse_table_format(place: "_Local | _Remote", folder: str) -> None:
    parent, name = posixpath.split(folder)
    for root in (folder, parent) if name in ("data", "metadata") else (folder,):
        for marker, (kind, call) in TABLE_FORMATS.items():
            if place.matches(f"{glob.escape(root)}/{marker}"):
                raise InputError(
                    f"{root} is {kind} table, whose files still hold deleted rows. Pass it from "
                    f"Python as an Arrow stream instead: streamppm.estimate({call})."
                )


def _wanted(pattern: str) -> Callable[[str], bool]:
    """A wildcard passes over what is not data, unless the pattern itself asks for such names."""
    pieces = pattern.replace(os.sep, "/").split("/")
    fixed = next(n for n, piece in enumerate(pieces) if glob.has_magic(piece))

    def is_data(path: str) -> bool:
        return not any(map(NOT_DATA.fullmatch, path.replace(os.sep, "/").split("/")[fixed:]))

    return lambda path: is_data(path) or not is_data(pattern)


class _Local:
    def __init__(self, location: str, enter: FolderFilter) -> None:
        self.location, self.enter = os.path.expanduser(location), enter

    def matches(self, pattern: str) -> list[str]:
        return glob.glob(pattern, recursive=True)

    def roots(self) -> list[str]:
        if os.path.exists(self.location):
            return [self.location]
        found = self.matches(self.location)
        return list(filter(_wanted(self.location), found)) if found else []

    def files_under(self, path: str) -> Iterator[LogFile]:
        details = os.stat(path)
        if stat.S_ISREG(details.st_mode):
            yield LogFile(path, os.path.abspath(path), details.st_size)
        elif not stat.S_ISDIR(details.st_mode):
            yield LogFile(path, path, 0, pipe=Pipe(open(path, "rb")))  # noqa: SIM115
        elif self.enter(path, path == self.location):
            for name in os.listdir(path):
                if not NOT_DATA.fullmatch(name):
                    yield from self.files_under(os.path.join(path, name))


class _Remote:
    def __init__(self, location: str) -> None:
        import fsspec

        self.filesystem, self.location = fsspec.url_to_fs(location)
        self.filesystem.invalidate_cache()
        self.is_web = location.startswith(("http://", "https://"))

    def matches(self, pattern: str) -> list[str]:
        return [] if self.is_web else list(self.filesystem.glob(pattern))

    def roots(self) -> list[str]:
        if self.is_web or not glob.has_magic(self.location):
            return [self.location] if self.filesystem.exists(self.location) else []
        return list(filter(_wanted(self.location), self.matches(self.location)))

    def files_under(self, root: str) -> Iterator[LogFile]:
        details = self.filesystem.info(root)
        found = {root: details}
        if details["type"] == "directory":
            found = self.filesystem.find(root, detail=True)
        for path, details in found.items():
            below = path[len(root) :].split("/")
            if path.endswith("/") or any(NOT_DATA.fullmatch(piece) for piece in below):
                continue
            name = self.filesystem.unstrip_protocol(path)
            if details["size"] is None:
                yield LogFile(name, name, 0, pipe=Pipe(self.filesystem.open(path, block_size=0)))
            else:
                yield LogFile(name, name, details["size"], self.filesystem)

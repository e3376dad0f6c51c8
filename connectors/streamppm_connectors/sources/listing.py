"""The files that a path, a folder, a glob or a URL stands for."""

import fnmatch
import glob
import math
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from streamppm_connectors.errors import InputError, first_line
from streamppm_connectors.formats.files import LogFile, Pipe
from streamppm_connectors.sources.cell_ranger import with_labels_joined
from streamppm_connectors.sources.stores import Store
from streamppm_connectors.sources.table_formats import (
    DELTA,
    FORMATS,
    TEXT_NAME,
    DeltaFolder,
    TableFormat,
    folders_above,
    format_of,
    refusal,
)
from streamppm_connectors.sources.web import web_file
from streamppm_connectors.urls import URL_START, is_url, is_web, public, stored

# Takes a local folder and whether the user named it, and says whether to look inside.
FolderFilter = Callable[[str, bool], bool]
NOT_DATA = re.compile(
    r"(?i)\..*|_[^=]*|.*\.(crc|md)|.*_\$folder\$|(readme|licen[cs]e)(\.txt)?|thumbs\.db|desktop\.ini"
    r"|(manifest|metadata|schema|dataset_info)\.json"
)
ROTATED = re.compile(
    r"(?P<live>.+?)(\.(?P<turn>[0-9]{1,4})|[-.][0-9]{4}-?[0-9]{2}-?[0-9][-_0-9]+)"
    r"(\.(gz|bz2|xz|zst|zip))?"
)
Listed = LogFile | DeltaFolder


def list_files(locations: Iterable[str], enter: FolderFilter) -> list[Listed]:
    """In the order given, with a folder's files in natural order. Each file comes once."""
    files: dict[Hashable, Listed] = {}
    plain_folders: set[str] = set()  # known to be no table's
    real_folder = cache(os.path.realpath)
    for location in locations:
        for file in _files_at(location, enter, plain_folders):
            path, (folder, name) = file.path, os.path.split(file.path)
            if file.filesystem is None and getattr(file, "pipe", None) is None:
                is_link = os.path.islink(path)
                path = os.path.normcase(
                    os.path.realpath(path) if is_link else os.path.join(real_folder(folder), name)
                )
            files.setdefault(file.filesystem.identity(path) if file.filesystem else path, file)
    return with_labels_joined(list(_named_apart(files.values())))


def _named_apart(files: Iterable[Listed]) -> Iterator[Listed]:
    """URLs that differ only in a token would share a name, and two archives' files a path too."""
    names, paths = Counter[str](), Counter[str]()
    for file in files:
        if isinstance(file, LogFile) and file.filesystem:
            names[file.name] += 1
            paths[file.path] += 1
            if (number := names[file.name]) > 1:
                file = replace(file, name=f"{file.name}#{number}")
            if (number := paths[file.path]) > 1:
                file = replace(file, path=f"{file.path}#{number}", has_namesake=True)
        yield file


def _files_at(location: str, enter: FolderFilter, plain_folders: set[str]) -> list[Listed]:
    if location == "-":
        return [LogFile("standard input", "-", 0, pipe=Pipe(sys.stdin.buffer))]
    if is_web(location):
        return [web_file(location)]
    if is_url(location):
        remote = _InStore(location)
        return remote.store.ask(location, lambda: _files_in(remote, location, plain_folders))
    try:
        return _files_in(_Local(location, enter), location, plain_folders)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{location} cannot be listed: {first_line(error)}. Check the path and your access."
        ) from None


def _files_in(place: "_Local | _InStore", location: str, plain_folders: set[str]) -> list[Listed]:
    if not (roots := place.roots()):
        raise _not_found(location)
    files = []
    for root in sorted(roots, key=_natural):
        for folder in () if TEXT_NAME.fullmatch(root) else place.folders_above(root):
            if (url := f"{location.rpartition('://')[0]}:{folder}") not in plain_folders:
                if kind := place.format_at(folder):
                    raise refusal(folder, kind)
                plain_folders.add(url)
        files += sorted(place.files_under(root), key=lambda file: _natural(file.path))
    return _oldest_first(files)


def _not_found(location: str) -> InputError:
    """It may be a URL that has lost its start, but not its secrets."""
    if not is_url(location) and (mangled := URL_START.match(location)):
        return InputError(
            f"A path begins with {mangled[0]}, as a URL does that pathlib has rewritten. Give the "
            f"URL as text, with {mangled['protocol']}://."
        )
    if not is_url(location) and re.search(r"\?.*=", location):
        location = public(f"http://{location}").removeprefix("http://")
    return InputError(f"{public(location)}: no such file or folder. Check the path.")


def _natural(path: str) -> list[Any]:
    """So that day2 comes before day10."""
    pieces = re.split(r"([0-9]+)", path)
    return [[int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], path]


def _oldest_first(files: list[Listed]) -> list[Listed]:
    """Rotation leaves the newest rows in a.csv, older ones in a.csv.1, and the oldest last."""
    places = {file.path: place for place, file in enumerate(files)}

    def order(file: Listed) -> tuple[int, float]:
        if (rotated := ROTATED.fullmatch(file.path)) and rotated["live"] in places:
            return places[rotated["live"]], -int(rotated["turn"] or 0)
        return places[file.path], math.inf

    return sorted(files, key=order)


def _wanted(pattern: str) -> Callable[[str], bool]:
    """A wildcard passes over what is not data, unless the pattern itself asks for such names."""
    pieces = pattern.replace(os.sep, "/").split("/")
    fixed = next(n for n, piece in enumerate(pieces) if glob.has_magic(piece))

    def is_data(path: str) -> bool:
        return _is_data("/".join(path.replace(os.sep, "/").split("/")[fixed:]))

    return lambda path: is_data(path) or not is_data(pattern)


def _is_data(path: str) -> bool:
    return not any(map(NOT_DATA.fullmatch, path.split("/")))


def _as_table(kind: TableFormat, folder: DeltaFolder) -> DeltaFolder:
    if kind.marker != DELTA:
        raise refusal(folder.name, kind)
    return folder


def _tables_among(paths: Collection[str], root: str) -> dict[str, TableFormat]:
    """By folder, at or below `root`."""
    tables: dict[str, TableFormat] = {}
    for kind in FORMATS:
        below = fnmatch.translate(kind.marker).removesuffix(r"\Z").removesuffix(r"\z")
        marker = re.compile(rf"(.*?)/{below}(/|$)")
        for found in filter(None, (marker.match(path, len(root)) for path in paths)):
            tables.setdefault(root + found[1], kind)
    return tables


class _Local:
    def __init__(self, location: str, enter: FolderFilter) -> None:
        self.location, self.enter = os.path.expanduser(location), enter

    def matches(self, pattern: str) -> list[str]:
        return glob.glob(pattern, recursive=True)

    def format_at(self, folder: str) -> TableFormat | None:
        return format_of(lambda marker: glob.glob(marker, root_dir=folder))

    def folders_above(self, path: str) -> Iterable[str]:
        return map(str, Path(os.path.realpath(path)).parents[:-1])

    def roots(self) -> list[str]:
        if os.path.exists(self.location):
            return [self.location]
        found = self.matches(self.location)
        return list(filter(_wanted(self.location), found)) if found else []

    def files_under(self, path: str) -> Iterator[Listed]:
        details = os.stat(path)
        if stat.S_ISREG(details.st_mode):
            yield LogFile(path, os.path.abspath(path), details.st_size)
        elif not stat.S_ISDIR(details.st_mode):
            yield LogFile(path, path, 0, pipe=Pipe(open(path, "rb")))  # noqa: SIM115
        elif (kind := self.format_at(path)) is not None:
            yield _as_table(kind, DeltaFolder(path, os.path.abspath(path)))
        elif self.enter(path, path == self.location):
            for name in os.listdir(path):
                if not NOT_DATA.fullmatch(name):
                    yield from self.files_under(os.path.join(path, name))


class _InStore:
    def __init__(self, url: str) -> None:
        self.store, self.location = Store.at(url)
        self.filesystem = self.store.filesystem
        self.is_web = is_web(self.location)  # behind a cache

    def matches(self, pattern: str) -> list[str]:
        return [] if self.is_web else list(self.store.glob(pattern))

    def format_at(self, folder: str) -> TableFormat | None:
        try:
            return format_of(lambda marker: self.matches(f"{glob.escape(folder)}/{marker}"))
        except PermissionError:  # access may be granted to one prefix alone
            return None

    def folders_above(self, path: str) -> Iterable[str]:
        return folders_above(path)

    def roots(self) -> list[str]:
        if self.is_web or not glob.has_magic(self.location):
            return [self.location]
        return list(filter(_wanted(self.location), self.matches(self.location)))

    def files_under(self, root: str) -> Iterator[Listed]:
        details = self.filesystem.info(root)
        found = {root: details}
        if details["type"] == "directory":
            found = self.filesystem.find(root, detail=True)
        tables = _tables_among(found, root.rstrip("/"))
        for folder, kind in tables.items():
            if _is_data(folder[len(root) :]) and not tables.keys() & folders_above(folder):
                name = self.filesystem.unstrip_protocol(folder)
                yield _as_table(kind, DeltaFolder(name, name, self.store))
        for path, details in found.items():
            if path.endswith("/") or not _is_data(path[len(root) :]):
                continue
            if tables and tables.keys() & folders_above(path):
                continue
            address = self.filesystem.unstrip_protocol(path)
            name, store = public(address), replace(self.store, address=address)
            if details["size"] is None:
                yield LogFile(name, stored(address), 0, store, Pipe(store.open(name, block_size=0)))
            else:
                yield LogFile(name, stored(address), details["size"], store)

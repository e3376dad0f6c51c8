"""Files in S3, or in any other file system of fsspec's."""

import glob
import io
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any, cast

from streamppm_connectors.errors import InputError, first_line
from streamppm_connectors.sources.retries import Answer, retried
from streamppm_connectors.urls import identity_of, is_web, public

BLOCK_BYTES, SILENT_SECONDS = 4 << 20, 30
EXTRAS = {"http": "http", "https": "http", "s3": "s3", "s3a": "s3"}  # by protocol


def filesystem_class(protocol: str, url: str) -> Any:
    import fsspec

    try:
        return fsspec.get_filesystem_class(protocol)
    except ValueError:
        fix = "is no protocol that fsspec knows. Check its spelling"
    except ImportError as error:
        fix = f"needs a package that is not installed. {first_line(error)}"
        if extra := EXTRAS.get(protocol):
            fix = f'needs the extra {extra}. Run pip install ".[{extra}]" in a clone of streamppm'
    raise InputError(f"{public(url)}: {protocol}:// {fix}.")


def web_options() -> dict[str, Any]:
    """aiohttp's own limit is on a whole request: too long for silence, and too short for a log."""
    import aiohttp
    import fsspec

    settings = fsspec.config.conf.get("http", {}) | fsspec.config.conf.get("https", {})
    limits = aiohttp.ClientTimeout(sock_connect=SILENT_SECONDS, sock_read=SILENT_SECONDS)
    return {"client_kwargs": {"timeout": limits} | settings.get("client_kwargs", {})}


@dataclass(frozen=True)
class Store:
    url: str = field(repr=False)  # as it was given
    filesystem: Any = field(repr=False)
    address: str | None = field(default=None, repr=False)  # of its one file, with any secrets

    @classmethod
    def at(cls, url: str) -> tuple["Store", str]:
        """With the path that the URL has in it."""
        import fsspec

        options: dict[str, Any] = {}
        for link in url.split("::"):
            protocol = link.partition("://")[0]
            if protocol.isalnum() and (
                protocol != link or protocol in fsspec.available_protocols()
            ):
                filesystem_class(protocol, url)
            if is_web(link):
                options[protocol] = web_options()
            elif EXTRAS.get(protocol) == "s3":  # an instance of our own, since `ask` changes it
                options[protocol] = {"default_block_size": BLOCK_BYTES}
        filesystem, path = retried(url, lambda: fsspec.url_to_fs(url, **options))
        filesystem.invalidate_cache()
        return cls(url, filesystem), path

    def ask(self, path: str, request: Callable[[], Answer]) -> Answer:
        if "s3" in self.filesystem.protocol:
            # botocore retries too. Inside s3fs's two loops, silence would last half an hour.
            self.filesystem.retries = 1
        return retried(self.url if "::" in self.url or "@" in self.url else path, request)

    def glob(self, pattern: str) -> dict[str, Any]:
        """A folder at a time, since fsspec passes over one whose listing fails."""
        if "**" in pattern:  # an object store lists all of that at once
            return dict(self.filesystem.glob(pattern, detail=True))
        parent, slash, name = pattern.rpartition("/")
        folders, found = [parent], dict[str, Any]()
        if glob.has_magic(parent):
            folders = [path for path, its in self.glob(parent).items() if its["type"] != "file"]
        for folder in folders:
            with suppress(FileNotFoundError):
                if glob.has_magic(name[:1]):  # else the store is asked for a prefix, and raises
                    self.filesystem.ls(folder + slash)
                found |= self.filesystem.glob(glob.escape(folder) + slash + name, detail=True)
        return found

    def identity(self, path: str) -> Hashable:
        source = self.url.rpartition("::")[2]
        holder = identity_of(source) if is_web(source) else self.filesystem
        return holder, identity_of(self.address or path)

    def exists(self, path: str) -> bool:
        return bool(self.ask(path, lambda: self.filesystem.exists(self.address or path)))

    def size(self, path: str) -> int:
        return int(self.ask(path, lambda: self.filesystem.size(self.address or path)))

    def version(self, path: str) -> tuple[str | None, Any]:
        address = self.address or path
        details = self.ask(path, lambda: self.filesystem.info(address))
        version = details.get("ETag") or details.get("etag")
        if not (version or is_web(path)):  # the web's key is of the URL alone
            version = self.ask(path, lambda: self.filesystem.ukey(address))
        return version and str(version), details.get("mtime")

    def open(self, path: str, block_size: int = BLOCK_BYTES) -> IO[bytes]:
        address = self.address or path
        file = self.ask(path, lambda: self.filesystem.open(address, "rb", block_size=block_size))
        return cast(IO[bytes], _RetriedFile(file, self, path))


class _RetriedFile(io.BufferedIOBase):
    def __init__(self, file: IO[bytes], store: Store, path: str) -> None:
        self._file, self._store, self._path = file, store, path

    def read(self, size: int | None = -1) -> bytes:
        start = self._file.tell()

        def from_start() -> bytes:
            if self._file.tell() != start:
                self._file.seek(start)
            return self._file.read(-1 if size is None else size)

        return self._store.ask(self._path, from_start)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._store.ask(self._path, lambda: self._file.seek(offset, whence))

    def tell(self) -> int:
        return self._file.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def close(self) -> None:
        self._file.close()
        super().close()

"""A file on a web server. Requests go through fsspec's session, so its settings apply.

fsspec's own reader takes any failure for a missing file, and needs a server that takes ranges.
"""

import io
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Coroutine, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import IO, Any, Self

from streamppm_connectors.errors import RemoteError
from streamppm_connectors.formats.files import LogFile, Pipe
from streamppm_connectors.formats.streams import MAGIC_BYTES, ZIP_MARK
from streamppm_connectors.sources.retries import Answer, retried
from streamppm_connectors.sources.stores import BLOCK_BYTES, filesystem_class, web_options
from streamppm_connectors.urls import identity_of, public, stored

READ_FROM_THE_END = (b"PAR1", b"ARROW1", ZIP_MARK)
UNMARKED_ENCODINGS = ("deflate", "br")  # their bytes do not show them, so aiohttp unpacks these


def web_file(url: str) -> LogFile:
    filesystem = filesystem_class("http", url)(**web_options())
    name, found = public(url), WebFile(url, filesystem).probed()
    if found.length is None:
        return LogFile(name, stored(url), 0, found, Pipe(found.open(name)))
    return LogFile(name, stored(url), found.length, found, can_be_cut=found.has_ranges)


@dataclass(frozen=True)
class WebFile:
    url: str = field(repr=False)
    filesystem: Any = field(repr=False)
    length: int | None = None
    etag: str | None = None
    modified: str | None = None
    has_ranges: bool = False
    needs_copy: bool = False  # it is read out of order, and comes only in order
    is_encoded: bool = False

    def probed(self) -> Self:
        return self.run(self._probed)

    def run(self, request: Callable[[], Coroutine[Any, Any, Answer]]) -> Answer:
        from fsspec.asyn import sync

        answer: Answer = retried(self.url, lambda: sync(self.filesystem.loop, request))
        return answer

    async def get(self, wanted: range | None) -> Any:
        """Never HEAD, which a URL that was signed for GET refuses."""
        options = dict(self.filesystem.kwargs)
        # Offsets count the bytes as they are stored. If those are gzip, the reader unpacks them.
        options["headers"] = {**options.get("headers", {}), "Accept-Encoding": "identity"}
        options |= {"auto_decompress": self.is_encoded, "raise_for_status": False}
        if wanted:
            options["headers"]["Range"] = f"bytes={wanted.start}-{wanted.stop - 1}"
        session = await self.filesystem.set_session()
        response = await session.get(self.filesystem.encode_url(self.url), **options)
        if wanted and (response.status in (416, 501) or _extent(response)[0] is None):
            response.close()
            return await self.get(None)
        response.raise_for_status()
        return response

    async def _probed(self) -> Self:
        async with await self.get(None if self.is_encoded else range(MAGIC_BYTES)) as response:
            headers, length = response.headers, _extent(response)[1]
            if _is_encoded(response) and not self.is_encoded:
                return await replace(self, is_encoded=True)._probed()
            has_ranges = "Content-Range" in headers and not _is_made_anew(headers)
            head = await _take(response, MAGIC_BYTES)
            needs_copy = not has_ranges and head.startswith(READ_FROM_THE_END)
            if needs_copy and length is None:
                length = len(head)
                while block := await _take(response, BLOCK_BYTES):
                    length += len(block)
        return replace(
            self,
            length=length,
            etag=headers.get("ETag"),
            modified=headers.get("Last-Modified"),
            has_ranges=has_ranges,
            needs_copy=needs_copy,
        )

    def is_sent_in(self, response: Any) -> bool:
        """Whether it is the version that was listed. An export has a new date each time."""
        if self.length is None:
            return True
        header, version = ("ETag", self.etag) if self.etag else ("Last-Modified", self.modified)
        is_same = response.headers.get(header) == version or not (self.etag or self.has_ranges)
        return is_same and _extent(response)[1] in (None, self.length)

    def identity(self, path: str) -> Hashable:
        return identity_of(self.url)

    def size(self, path: str) -> int:
        return self.probed().length or 0

    def version(self, path: str) -> tuple[str | None, None]:
        return self.etag, None

    def open(self, path: str) -> IO[bytes]:
        download = io.BufferedReader(_Download(self), BLOCK_BYTES)
        if not self.needs_copy:
            return download
        try:
            with download, ExitStack() as on_failure:
                copy = on_failure.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(download, copy, BLOCK_BYTES)
                copy.seek(0)
                on_failure.pop_all()
                return copy
        except OSError as error:
            raise RemoteError(
                f"{public(self.url)} must be copied, since its server takes no range requests: "
                f"{error.strerror}. Set TMPDIR to a folder that has room."
            ) from None


def _is_made_anew(headers: Any) -> bool:
    """For each request, so that nothing would show whether two ranges fit together."""
    modified = headers.get("Last-Modified")
    return "ETag" not in headers and modified is not None and modified == headers.get("Date")


def _is_encoded(response: Any) -> bool:
    return response.headers.get("Content-Encoding", "").lower() in UNMARKED_ENCODINGS


def _extent(response: Any) -> tuple[int | None, int | None]:
    """Where the body starts in the file, and the file's size."""
    if response.status != 206 and not (response.ok and "Content-Range" in response.headers):
        return 0, None if _is_encoded(response) else response.content_length
    found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
    return (int(found[1]), int(found[2])) if found else (None, None)


async def _take(response: Any, size: int) -> bytes:
    """Fewer only at the end of the body."""
    if response.content.at_eof():  # aiohttp logs a warning if it is asked again and again
        return b""
    try:
        return bytes(await response.content.readexactly(size))
    except EOFError as end:
        return bytes(end.partial)  # type: ignore[attr-defined]


class _Download(io.RawIOBase):
    """Gives each byte once, however often the connection is lost."""

    def __init__(self, file: WebFile) -> None:
        self._file, self._offset = file, 0
        self._response: Any = None
        self._position = 0  # of the response, in the file
        self._checksum = 0  # of the response, up to there

    def readinto(self, buffer: Any) -> int:
        size, length = min(len(buffer), BLOCK_BYTES), self._file.length
        size = size if length is None else min(size, length - self._offset)
        data = self._file.run(lambda: self._read(size)) if size > 0 else b""
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    async def _read(self, size: int) -> bytes:
        before = self._position, self._checksum
        try:
            if self._response is None or self._position > self._offset:
                await self._connect(size)
            await self._skip_to(self._offset)
            data = await self._next(size)
        except BaseException:
            self._position, self._checksum = before
            self._hang_up()
            raise
        if self._file.has_ranges:
            self._hang_up()
        return data

    async def _connect(self, size: int) -> None:
        self._hang_up()
        file, position, checksum = self._file, self._position, self._checksum
        wanted = range(self._offset, self._offset + size) if file.has_ranges else None
        self._response = await file.get(wanted)
        self._position, self._checksum = _extent(self._response)[0] or 0, 0
        if self._position > self._offset or not file.is_sent_in(self._response):
            raise self._changed()
        if not file.has_ranges and position <= self._offset:
            # An export that is made anew may have its rows in another order.
            await self._skip_to(position)
            if self._checksum != checksum:
                raise self._changed()

    async def _skip_to(self, offset: int) -> None:
        while self._position < offset:
            if not await self._next(min(offset - self._position, BLOCK_BYTES)):
                raise self._changed()

    async def _next(self, size: int) -> bytes:
        data = await _take(self._response, size)
        if not data and self._file.length is not None:
            raise ConnectionError("the answer was cut short")
        self._position += len(data)
        if not self._file.has_ranges:
            self._checksum = zlib.crc32(data, self._checksum)
        return data

    def _changed(self) -> RemoteError:
        return RemoteError(
            f"{public(self._file.url)} changed while it was being read. Run this again, or "
            "download the file and give the copy."
        )

    def _hang_up(self) -> None:
        response, self._response = self._response, None
        if response is not None:
            self._file.filesystem.loop.call_soon_threadsafe(response.release)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._offset = offset + (0, self._offset, self._file.length or 0)[whence]
        return self._offset

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._hang_up()
        super().close()

"""A file's content in pieces of bounded size: unpacked, as UTF-8, with plain line ends."""

import codecs
import gzip
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from fr_hpc.errors import InputError
from fr_hpc.records.rows import MAX_RECORD_BYTES, Note, error_at, too_large

PIECE_BYTES = 2**17

_MARKS = [  # UTF-32's little-endian mark starts with UTF-16's
    (rb"\xff\xfe\0\0|\0\0\xfe\xff", "utf-32"),
    (rb"\xff\xfe|\xfe\xff", "utf-16"),
    (rb"(?:[^\0]\0){2}", "utf-16-le"),
    (rb"(?:\0[^\0]){2}", "utf-16-be"),
]
_OTHER_FORMATS = [
    (
        rb"PK\x03\x04|\xd0\xcf\x11\xe0",
        "a spreadsheet or a zip archive. Save it as CSV, or unpack it",
    ),
    (rb"BZh\d1AY|\xfd7zXZ", "packed with bzip2 or xz. Unpack it, or use gzip or zstd"),
    (rb"(?s:.{257})ustar[\0 ]", "a tar archive. Unpack it"),
    (rb"version https://git-lfs", "a Git LFS pointer. Fetch the real file with `git lfs pull`"),
]
# What other encodings look like when read as Windows-1252, and Western text doesn't.
_NOT_WESTERN = re.compile(
    "[^\0-\x7f\xa0‘’“”«»…–—]{4}|[a-z][À-ÖØ-ÞŠŒŽŸ]|[a-z][¡-¬¯-³µ¶¸-¿ƒ†‡ˆ‰˜‚„‹›][a-z]|[ÿ\ufffd¤¦¨¯¸]"
)


def unpacked(path: Path) -> Iterator[bytes]:
    """Compression is told by content, since browsers unpack a download and keep its name."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
            file.seek(0)
            if re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", magic):
                yield from _unpack_zstd(file)
            else:
                stream = gzip.GzipFile(fileobj=file) if magic.startswith(b"\x1f\x8b") else file
                while piece := stream.read(PIECE_BYTES):
                    yield piece
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror or error}.") from None


def _unpack_zstd(file: BinaryIO) -> Iterator[bytes]:
    import zstandard

    # The library's own stream reader takes a cut-off file for a whole one, so we watch the frames.
    # They are fed in small steps, because a few bytes can unpack to very many.
    unpacker = zstandard.ZstdDecompressor(max_window_size=2**31)
    frame, ready = unpacker.decompressobj(), bytearray()
    try:
        while packed := (frame.eof and frame.unused_data) or file.read(512):
            if frame.eof:
                frame = unpacker.decompressobj()
            ready += frame.decompress(packed)
            while len(ready) >= PIECE_BYTES:
                yield bytes(ready[:PIECE_BYTES])
                del ready[:PIECE_BYTES]
    except zstandard.ZstdError as error:
        raise EOFError(error) from None
    if not frame.eof:
        raise EOFError("its last frame has no end")
    if ready:
        yield bytes(ready)


def utf8_pieces(path: Path, note: Note, declared: str | None = None) -> Iterator[bytes]:
    """The file's text. No piece ends inside a character. `declared` is tried if UTF-8 fails."""
    pieces = unpacked(path)
    head = next(pieces, b"")
    for magic, what in _OTHER_FORMATS:
        if re.match(magic, head):
            raise InputError(f"{path} is {what}.")
    marked = next((encoding for mark, encoding in _MARKS if re.match(mark, head)), None)
    decoder = codecs.getincrementaldecoder(marked or "utf-8")()
    is_utf8, only_ascii, line, after_cr, blank_bytes = not marked, not marked, 1, False, 0
    for piece in itertools.chain([head.removeprefix(codecs.BOM_UTF8)], pieces, [b""]):
        if not (is_utf8 and piece.isascii() and not decoder.getstate()[0]):
            try:
                piece = decoder.decode(piece, final=not piece).encode()
            except UnicodeDecodeError as error:
                line_of_error = line + error.object.count(b"\n", 0, error.start)
                guess = declared or "cp1252"
                may_switch = only_ascii and piece and error.object[: error.start].isascii()
                if not may_switch or not _reads_as(error.object, guess):
                    raise error_at(path, line_of_error, _encoding_advice(error.object)) from None
                note(f"{path} is not UTF-8; read as {guess}.")
                decoder, is_utf8 = codecs.getincrementaldecoder(guess)(), False
                piece = decoder.decode(error.object).encode()
            only_ascii = only_ascii and piece.isascii()
        if after_cr:
            piece = piece.removeprefix(b"\n")
        after_cr = piece.endswith(b"\r")
        if b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        blank_bytes = blank_bytes + len(piece) if piece.isspace() else 0
        if blank_bytes > MAX_RECORD_BYTES:
            raise error_at(
                path, line, f"blank space over the limit of {MAX_RECORD_BYTES >> 20} MB."
            )
        line += piece.count(b"\n")
        if piece:
            yield piece


def _reads_as(content: bytes, encoding: str) -> bool:
    text = codecs.getincrementaldecoder(encoding)("replace").decode(content)
    if encoding != "cp1252":
        return "\ufffd" not in text
    odd = _NOT_WESTERN.findall(text)
    return "\ufffd" not in text and len(odd) * 50 <= len(text) - len(text.encode("ascii", "ignore"))


def _encoding_advice(content: bytes) -> str:
    import charset_normalizer

    best = charset_normalizer.from_bytes(content).best()
    hint = f" (perhaps {best.encoding})" if best else ""
    return f"not UTF-8, and its encoding can't be told for sure{hint}. Save the file as UTF-8."


def line_blocks(path: Path, pieces: Iterable[bytes]) -> Iterator[tuple[int, bytes, list[bytes]]]:
    """Whole lines, many at a time: the first one's number, their text, and the lines apart."""
    number, held, held_bytes = 1, list[bytes](), 0
    for piece in pieces:
        whole, line_end, rest = piece.rpartition(b"\n")
        if held_bytes + (piece.index(b"\n") if line_end else len(piece)) > MAX_RECORD_BYTES:
            raise error_at(path, number, too_large())
        if line_end:
            block = b"".join([*held, whole])
            held, held_bytes = [], 0
            lines = block.split(b"\n")
            yield number, block, lines
            number += len(lines)
        held.append(rest)
        held_bytes += len(rest)
    if block := b"".join(held):
        yield number, block, [block]

"""A file's content in pieces of bounded size: unpacked, as UTF-8, with plain line ends."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from fr_hpc.errors import InputError, SettingsError
from fr_hpc.records.rows import BadRow, Note, check_size

PIECE_BYTES = 2**17

_UNICODE = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be"
_COMMON = "cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp932 cp949 gb18030 big5 koi8-r"
# ASCII reads the same in all of those, so such lines tell nothing, unless they declare a charset.
_ASCII_LINES = re.compile(rb"^[^\0<\x80-\xff]*\n", re.MULTILINE)
_OTHER_FORMATS = {
    rb"PK\x03\x04": "an Office file or a zip archive. Save it as CSV, or unpack it",
    rb"\xd0\xcf\x11\xe0": "an old Office file. Save it as CSV, or as .docx, .pptx or .xlsx",
    rb"(?s:.{257})ustar[\0 ]": "a tar archive. Unpack it",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the real file with `git lfs pull`",
}


def unpacked(path: Path, encoding: str | None = None) -> Iterator[Any]:
    """Bytes, or text if an encoding is given. A byte that doesn't fit it becomes a surrogate."""
    from xopen import xopen

    try:
        # The name is kept from xopen, since browsers unpack a download and leave it its ".gz".
        with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
            is_pzstd = file.peek()[1:4] == b"\x2a\x4d\x18"  # a start that xopen doesn't know
            stream = xopen(file, "rb", threads=0, format="zst" if is_pzstd else None)
            reader = io.TextIOWrapper(stream, encoding, "surrogateescape") if encoding else stream
            while piece := reader.read(PIECE_BYTES):
                yield piece
    except Exception as error:  # each compression library has errors of its own
        cause = getattr(error, "strerror", None) or f"it is cut short or damaged ({error})"
        raise InputError(f"Can't read {path}: {cause}.") from None


def _encoding_of(path: Path, named: str | None) -> str:
    """Unicode shows itself, so `named` is for the other files and a folder may hold both kinds."""
    import chardet

    pieces = dropwhile(lambda p: p.isascii() and 0 not in p[:4], islice(unpacked(path), 1000))
    sample = _ASCII_LINES.sub(b"", b"".join(islice(pieces, 2)))
    among = f"{_UNICODE} {named or _COMMON}".split()
    try:
        found = chardet.detect(
            sample, include_encodings=among, no_match_encoding=None, compat_names=False
        )
    except ValueError:
        raise SettingsError(f"encoding: {named!r} is unknown. Name one such as cp1250.") from None
    return found["encoding"] or named or "utf-8"


def utf8_pieces(path: Path, named: str | None, note: Note) -> Iterator[bytes]:
    """The file's text. `named` is the user's `encoding` setting."""
    head = next(unpacked(path), b"")
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, head):
            raise InputError(f"{path} is {what}.")
    encoding = _encoding_of(path, named)
    in_doubt, line, blank = not (named or encoding.startswith("utf")), 1, 0
    for text in unpacked(path, encoding):
        if in_doubt and (words := re.findall(r"\w{0,20}[^\0-\x7f]\w{0,20}", text)):
            shown, in_doubt = ", ".join(map(repr, list(dict.fromkeys(words))[:5])), False
            note(
                f"Warning: {path} is not valid UTF-8. Read as {encoding}, it has {shown}. "
                "If that is wrong, name its encoding with --encoding, such as cp1250 or cp1252."
            )
        check_size(path, line, blank := blank + len(text) if text.isspace() else 0, "It is blank.")
        try:
            yield text.encode()
        except UnicodeEncodeError as error:
            problem = f"not {encoding.upper()}. Save it as UTF-8, or name its --encoding."
            raise BadRow(problem).at(path, line + text.count("\n", 0, error.start)) from None
        line += text.count("\n")


def blocks(path: Path, pieces: Iterable[bytes], end: bytes = b"\n") -> Iterator[tuple[int, bytes]]:
    """The text in blocks that are cut only after `end`, each with the number of its first line."""
    line, held = 1, bytearray()
    for piece in pieces:
        check_size(path, line, len(held) + len(piece.partition(end)[0]))
        if cut := piece.rfind(end) + 1:
            yield line, (block := b"".join([held, piece[:cut]]))
            line, held = line + block.count(b"\n"), bytearray()
        held += piece[cut:]
    if held:
        yield line, bytes(held)

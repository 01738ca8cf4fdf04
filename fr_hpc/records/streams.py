"""A file's content in pieces of bounded size: unpacked, as UTF-8, with plain line ends."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from fr_hpc.errors import InputError, SettingsError
from fr_hpc.records.rows import MAX_RECORD_BYTES, BadRow, check_size

PIECE_BYTES = 2**17

# How HTML and XML name their encoding.
_DECLARATION = re.compile(
    rb"""\s*(?=<).{0,4096}?<(?:meta\b[^<>]*?charset|\?xml\b[^<>]*?encoding)\s*=["'\s]*([\w-]+)""",
    re.IGNORECASE | re.DOTALL,
)
_UNDECODED = re.compile("[\udc00-\udcff]")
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


def _encoding_of(path: Path, head: bytes, named: str | None) -> str:
    """Unicode, or else what the file declares, or else what the user named.

    Unicode comes first, so that naming the encoding of one file doesn't garble the others.
    """
    import webencodings

    try:
        "text".encode(named or "utf-8")
    except LookupError:
        raise SettingsError(f"encoding: {named!r} is unknown. Name one such as cp1252.") from None
    unicode = json.detect_encoding(head)
    declared = (label := _DECLARATION.match(head)) and webencodings.lookup(label[1].decode())
    other = declared.codec_info.name if declared and "utf" not in declared.name else named
    if other and unicode == "utf-8" and any(map(_UNDECODED.search, unpacked(path, unicode))):
        return str(other)
    return unicode


def utf8_pieces(path: Path, named: str | None) -> Iterator[bytes]:
    """The file's text. `named` is the user's `encoding` setting."""
    head = next(unpacked(path), b"")
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, head):
            raise InputError(f"{path} is {what}.")
    encoding, blank = _encoding_of(path, head, named), 0
    for done, text in enumerate(unpacked(path, encoding)):
        blank = blank + len(text) if text.isspace() else 0
        try:
            if blank > MAX_RECORD_BYTES:
                check_size(path, _line_after(path, encoding, done), blank, "It is blank.")
            yield text.encode()
        except UnicodeEncodeError as error:
            before, after = text[: error.start], text[error.start :]
            near = before[-20:].rpartition("\n")[2] + after[:20].partition("\n")[0]
            raise BadRow(
                f"not {encoding.upper().removesuffix('-SIG')}, near "
                f"{_UNDECODED.sub('?', near)!r}. If only that is damaged, mend it. Otherwise name "
                "the file's encoding, such as --encoding cp1252 for a CSV from Excel in the West."
            ).at(path, _line_after(path, encoding, done) + before.count("\n")) from None


def _line_after(path: Path, encoding: str, pieces: int) -> int:
    """Read again, so that a sound file's lines needn't be counted."""
    return 1 + sum(text.count("\n") for text in islice(unpacked(path, encoding), pieces))


def cut_after(end: bytes, path: Path, pieces: Iterable[bytes]) -> Iterator[tuple[int, list[bytes]]]:
    """Batches of whole lines, or of text that is cut only after `end`, with their first line."""
    line, held, by_line = 1, bytearray(), end == b"\n"
    for piece in pieces:
        check_size(path, line, len(held) + (piece.find(end) + 1 or len(piece)))
        if cut := piece.rfind(end) + 1:
            parts = io.BytesIO(piece[:cut]).readlines() if by_line else [piece[:cut]]
            parts[0], held = bytes(held + parts[0]), bytearray()
            yield line, parts
            line += len(parts) if by_line else parts[0].count(b"\n")
        held += piece[cut:]
    if held:
        yield line, [bytes(held)]

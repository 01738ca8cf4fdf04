"""A file's content in pieces of bounded size: unpacked, as UTF-8, with plain line ends."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import webencodings

from fr_hpc.errors import InputError, SettingsError
from fr_hpc.records.rows import BadRow, check_size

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
    try:
        "text".encode(named or "utf-8")
    except LookupError:
        raise SettingsError(f"encoding: {named!r} is unknown. Name one such as cp1252.") from None
    unicode, label = json.detect_encoding(head), _DECLARATION.match(head)
    other = (label and declared_encoding(label[1].decode())) or named
    if other and unicode == "utf-8" and any(map(_UNDECODED.search, unpacked(path, unicode))):
        return other
    return unicode


def declared_encoding(label: str) -> str | None:
    """Python's name for one that isn't Unicode. Browsers take ISO 8859-1 for the larger cp1252."""
    known = webencodings.lookup(label)
    return known.codec_info.name if known and "utf" not in known.name else None


def utf8_pieces(path: Path, named: str | None) -> Iterator[bytes]:
    """The file's text. `named` is the user's `encoding` setting."""
    head = next(unpacked(path), b"")
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, head):
            raise InputError(f"{path} is {what}.")
    encoding, line, blank = _encoding_of(path, head, named), 1, 0
    for text in unpacked(path, encoding):
        blank = blank + len(text) if text.isspace() else 0
        check_size(path, line, blank, "It is blank.")
        try:
            yield text.encode()
        except UnicodeEncodeError as error:
            before, after = text[: error.start], text[error.start :]
            near = before[-20:].rpartition("\n")[2] + after[:20].partition("\n")[0]
            raise BadRow(
                f"not {encoding.upper().removesuffix('-SIG')}, near "
                f"{_UNDECODED.sub('?', near)!r}. If only that is damaged, mend it. Otherwise name "
                "the file's encoding, such as --encoding cp1252 for a CSV from Excel in the West."
            ).at(path, line + before.count("\n")) from None
        line += text.count("\n")


def whole_lines(path: Path, pieces: Iterable[bytes]) -> Iterator[tuple[int, list[bytes]]]:
    """Batches of lines, each with the number of its first."""
    line, held = 1, bytearray()
    for piece in pieces:
        check_size(path, line, len(held) + (piece.find(b"\n") + 1 or len(piece)))
        if cut := piece.rfind(b"\n") + 1:
            lines = io.BytesIO(piece[:cut]).readlines()
            lines[0], held = bytes(held + lines[0]), bytearray()
            yield line, lines
            line += len(lines)
        held += piece[cut:]
    if held:
        yield line, [bytes(held)]

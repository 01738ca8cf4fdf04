"""What a reader is given, and what it gives back."""

import io
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import InputError
from fr_hpc.records.rows import MAX_WHOLE_FILE_BYTES, Note
from fr_hpc.records.streams import unpacked, utf8_pieces

_MOST_NAMED = 10
_MOST_UNZIPPED_BYTES = 4 * MAX_WHOLE_FILE_BYTES
_OLD_OR_LOCKED_OFFICE_FILE = b"\xd0\xcf\x11\xe0"


class Page(NamedTuple):
    text: str
    title: str = ""


class LeftOut:
    """What a file holds that is no evidence, or that couldn't be read."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._names: dict[str, dict[str, None]] = defaultdict(dict)

    def count(self, what: str, how_many: int = 1) -> None:
        """`what` takes an "s" in the plural, as "hidden row" does."""
        self._counts[what] += how_many

    def name(self, what: str, name: str) -> None:
        self._names[what][name] = None

    def __str__(self) -> str:
        said = [f"{n:,} {what}{'s' * (n > 1)}" for what, n in self._counts.items() if n]
        for what, names in self._names.items():
            more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
            said.append(f"{what}: {', '.join(list(names)[:_MOST_NAMED])}{more}")
        return "; ".join(said)


@dataclass
class DocumentFile:
    path: Path
    encoding: str | None  # the user's setting
    note: Note
    left_out: LeftOut = field(default_factory=LeftOut)

    def content(self) -> bytes:
        return self._whole(unpacked(self.path))

    def text(self, declared_encoding: str | None = None) -> str:
        pieces = utf8_pieces(self.path, declared_encoding or self.encoding)
        text = self._whole(pieces).decode()
        if text.count("\0") * 20 > len(text):
            raise InputError(f"{self.path} is binary, not text.")
        return text

    def zipped(self) -> io.BytesIO:
        """The content of an Office file, which is a zip archive."""
        content = self.content()
        if content.startswith(_OLD_OR_LOCKED_OFFICE_FILE):
            raise InputError(
                f"{self.path} has a password, or is in an old Office format. "
                "Open it, and save it in the current format without a password."
            )
        parts = zipfile.ZipFile(io.BytesIO(content)).filelist
        if sum(part.file_size for part in parts) > _MOST_UNZIPPED_BYTES:
            raise InputError(
                f"{self.path} unpacks to more than {_MOST_UNZIPPED_BYTES >> 20} MB. Split it."
            )
        return io.BytesIO(content)

    def _whole(self, pieces: Iterable[bytes]) -> bytes:
        content = io.BytesIO()
        for piece in pieces:
            content.write(piece)
            if content.tell() > MAX_WHOLE_FILE_BYTES:
                raise InputError(
                    f"{self.path} is over the limit of {MAX_WHOLE_FILE_BYTES >> 20} MB. Split it."
                )
        return content.getvalue()

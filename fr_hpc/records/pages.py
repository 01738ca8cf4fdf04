"""The title and text of a file that is one document: text, Markdown, HTML, PDF or Office."""

import io
import logging
import re
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import InputError
from fr_hpc.records.rows import MAX_WHOLE_FILE_BYTES, Note, plain
from fr_hpc.records.sources import OFFICE_SUFFIXES, Source
from fr_hpc.records.streams import unpacked, utf8_pieces


class Page(NamedTuple):
    text: str
    title: str = ""


def read_page(source: Source, encoding: str | None, note: Note) -> Page:
    path = source.path
    if source.suffix == ".pdf":
        return _pdf(path, note)
    if source.suffix in OFFICE_SUFFIXES:
        return _office(source)
    text = _whole(path, utf8_pieces(path, encoding, note)).decode()
    if text.count("\0") * 20 > len(text):
        raise InputError(f"{path} is binary, not text.")
    if "htm" in source.suffix:
        return _html(path, text)
    return Page(text, _markdown_title(text) if source.suffix in (".md", ".markdown") else "")


def _whole(path: Path, pieces: Iterable[bytes]) -> bytearray:
    content = bytearray()
    for piece in pieces:
        content += piece
        if len(content) > MAX_WHOLE_FILE_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_WHOLE_FILE_BYTES >> 20} MB. Split it."
            )
    return content


def _markdown_title(text: str) -> str:
    front_matter = re.match(r"---\n(.*?\n)---\n", text, re.DOTALL)
    named = front_matter and re.search(r"^title:(.*)", front_matter[1], re.MULTILINE)
    title = named or re.match(r"\s*# (.*)", text[front_matter.end() if front_matter else 0 :])
    return title[1].strip().strip("\"'") if title else ""


def _html(path: Path, markup: str) -> Page:
    from fr_hpc.records.html import read_html

    try:
        return Page(*read_html(markup))
    except RecursionError:
        raise InputError(f"{path} has tags nested hundreds deep. Save it as text.") from None


def _office(source: Source) -> Page:
    from fr_hpc.records import office

    readers = {".docx": office.read_word, ".pptx": office.read_slides}
    file = io.BytesIO(_whole(source.path, unpacked(source.path)))
    try:
        if (
            sum(part.file_size for part in zipfile.ZipFile(file).filelist)
            > 4 * MAX_WHOLE_FILE_BYTES
        ):
            raise ValueError(f"it unpacks to more than {4 * MAX_WHOLE_FILE_BYTES >> 20} MB")
        with warnings.catch_warnings(action="ignore"):  # about features that hold no text
            text = readers.get(source.suffix, office.read_workbook)(file)
    except Exception as error:  # a damaged file can raise anything
        raise InputError(
            f"{source.path} can't be read as {source.suffix}: {error}. "
            "Open it, and save it again without a password."
        ) from None
    # The first heading of slides or sheets is about the first of them only.
    return Page(plain(text), _markdown_title(text) if source.suffix == ".docx" else "")


def _pdf(path: Path, note: Note) -> Page:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it warns of every flaw that it mends
    content = _whole(path, unpacked(path))
    try:
        reader = pypdf.PdfReader(io.BytesIO(content))
        pages = [page.extract_text().strip() for page in reader.pages]
        title = reader.metadata.title if reader.metadata else None
    except Exception as error:  # a damaged PDF can raise anything
        raise InputError(f"{path} can't be read as a PDF: {error}.") from None
    if not any(pages):
        raise InputError(f"{path} has no text layer. If it is a scan, run OCR on it.")
    if empty := pages.count(""):
        note(f"{path}: {empty} of its {len(pages)} pages gave no text.")
    return Page(
        plain("\n\n".join(filter(None, pages))),
        plain(title).strip() if isinstance(title, str) else "",
    )

"""The title and text of a file that is one document: plain text, Markdown, HTML or PDF."""

import io
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import InputError
from fr_hpc.records.rows import Note, plain
from fr_hpc.records.sources import Source
from fr_hpc.records.streams import unpacked, utf8_pieces

MAX_PAGE_BYTES = 256 * 2**20

_UNSEEN = "head, script, style, template, noscript, svg, nav, [hidden]"
_BLOCKS = (
    "address, article, aside, blockquote, caption, dd, details, div, dl, dt, figcaption, figure, "
    "footer, form, h1, h2, h3, h4, h5, h6, header, hr, li, main, ol, p, pre, section, summary, "
    "table, tr, ul"
)
# Stand-ins for our own breaks while the page's white space, which means nothing, is collapsed.
_PARAGRAPH, _LINE = "\ufdd0", "\ufdd1"


class Page(NamedTuple):
    text: str
    title: str = ""


def read_page(source: Source, encoding: str | None, note: Note) -> Page:
    path = source.path
    if source.suffix == ".pdf":
        return _pdf(path, note)
    text = _whole(path, utf8_pieces(path, encoding, note)).decode()
    if text.count("\0") * 20 > len(text):
        raise InputError(f"{path} is binary, not text.")
    if "htm" in source.suffix:
        return _html(text)
    return Page(text, _markdown_title(text) if source.suffix in (".md", ".markdown") else "")


def _whole(path: Path, pieces: Iterable[bytes]) -> bytearray:
    content = bytearray()
    for piece in pieces:
        content += piece
        if len(content) > MAX_PAGE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_PAGE_BYTES >> 20} MB. Split it.")
    return content


def _markdown_title(text: str) -> str:
    front_matter = re.match(r"---\n(.*?\n)---\n", text, re.DOTALL)
    named = front_matter and re.search(r"^title:(.*)", front_matter[1], re.MULTILINE)
    title = named or re.match(r"\s*# (.*)", text[front_matter.end() if front_matter else 0 :])
    return title[1].strip().strip("\"'") if title else ""


def _html(markup: str) -> Page:
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(markup)
    heading = tree.css_first("head > title") or tree.css_first("h1")
    title = " ".join(heading.text().split()) if heading else ""
    for node in reversed(tree.css(_UNSEEN)):  # inner ones first
        node.decompose()
    for selector, gap in ((_BLOCKS, _PARAGRAPH), ("br", _LINE), ("td, th", " ")):
        for node in tree.css(selector):
            node.insert_before(gap)
            node.insert_after(gap)
    text = " ".join(tree.body.text().split()) if tree.body else ""
    paragraphs = (
        "\n".join(filter(None, map(str.strip, paragraph.split(_LINE))))
        for paragraph in text.split(_PARAGRAPH)
    )
    return Page("\n\n".join(filter(None, paragraphs)), title)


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
    return Page(plain("\n".join(pages)), plain(title).strip() if isinstance(title, str) else "")

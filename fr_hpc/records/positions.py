"""Where a person finds a stretch of a document in the file that it was read from."""

from collections.abc import Iterable
from pathlib import Path

from fr_hpc.records.sources import READERS, Source

# A form feed in a paragraph of its own. It is white space, so nothing searches or quotes it.
_PAGE_END = "\n\n\f"
_PAGE_NAMES = {"pdf": "page", "slides": "slide", "workbook": "sheet", "notebook": "cell"}
_KEEP_THEIR_LINES = ("text", "markdown", "mdx")


def paged(pages: Iterable[str]) -> str:
    """The text of pages, slides, sheets or cells. An empty one keeps the count right."""
    return "\n\n".join(page.replace("\f", " ").rstrip() + _PAGE_END for page in pages)


def position_in(document_id: str, text: str, offset: int) -> str:
    """Such as "line 12", "page 3", "slide 4" or "sheet Prices"; empty where there is none."""
    reader = READERS.get(Source(Path(document_id), document_id).suffix)
    is_given_as_text = reader is None and "#" not in document_id  # "faq.csv#2" is a row
    if reader in _KEEP_THEIR_LINES or is_given_as_text:
        return f"line {text.count(chr(10), 0, offset) + 1}"
    # The text of a row, or of an older store, has no page ends.
    if reader not in _PAGE_NAMES or not text.endswith(_PAGE_END):
        return ""
    if reader == "workbook":
        sheet = text[text.rfind("\f", 0, offset) + 1 : offset + 100].lstrip()
        return "sheet " + sheet.partition("\n")[0].removeprefix("# ")
    return f"{_PAGE_NAMES[reader]} {text.count(_PAGE_END, 0, offset) + 1}"

"""Where a person finds a stretch of a document in the file that it was read from."""

from pathlib import Path

from fr_hpc.records.sources import OFFICE_SUFFIXES, Source

_WITHOUT_LINES = (".html", ".htm", ".xhtml", ".pdf", *OFFICE_SUFFIXES)


def position_in(document_id: str, text: str, offset: int) -> str:
    """Such as "line 12", "page 3", "slide 4" or "sheet Prices"; empty where there is none."""
    if Source(Path(document_id), document_id).suffix in _WITHOUT_LINES:
        return ""
    return f"line {text.count(chr(10), 0, offset) + 1}"

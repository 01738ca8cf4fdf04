"""Markdown, which is kept as typed."""

import re

from fr_hpc.records.documents.file import DocumentFile, Page
from fr_hpc.text.struck import struck_spans


def read(file: DocumentFile) -> Page:
    return as_page(file.text(), file)


def as_page(text: str, file: DocumentFile) -> Page:
    """Struck-out words stay in the text, but the checker reads past them."""
    file.left_out.count("struck-out passage", len(struck_spans(text)))
    return Page(text, title_of(text))


def title_of(text: str) -> str:
    front_matter = re.match(r"---\n(.*?\n)---\n", text, re.DOTALL)
    named = front_matter and re.search(r"^title:(.*)", front_matter[1], re.MULTILINE)
    title = named or re.match(r"\s*# (.*)", text[front_matter.end() if front_matter else 0 :])
    return title[1].strip().strip("\"'") if title else ""


def fenced(code: str, language: str = "") -> str:
    """The fence is longer than any in the code."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.strip(chr(10))}\n{fence}" if code.strip() else ""

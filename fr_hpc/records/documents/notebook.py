"""A Jupyter notebook, cell by cell: its text, its code, and what the code printed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fr_hpc.records.documents.file import DocumentFile, LeftOut, Page
from fr_hpc.records.documents.html import read_html
from fr_hpc.records.documents.markdown import as_page, fenced
from fr_hpc.records.positions import paged

_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_OVERWRITTEN = re.compile(r"^[^\n]*\r(?=[^\n])", re.MULTILINE)  # as a progress bar does


def read(file: DocumentFile) -> Page:
    notebook = json.loads(file.text())
    if "cells" not in notebook:
        raise ValueError("it is no notebook of format 4")
    language = notebook.get("metadata", {}).get("language_info", {}).get("name", "python")
    cells = (filter(None, _cell(cell, language, file.left_out)) for cell in notebook["cells"])
    return as_page(paged(map("\n\n".join, cells)), file)


def _cell(cell: dict[str, Any], language: str, left_out: LeftOut) -> Iterator[str]:
    """Tags remove parts from the published page. What is only folded up is read."""
    tags = {tag.replace("_", "-") for tag in cell.get("metadata", {}).get("tags", ())}
    removed = {tag.removeprefix("remove-") for tag in tags if tag.startswith("remove-")}
    left_out.count("hidden cell", bool(removed & {"cell", "input", "output"}))
    if not removed & {"cell", "input"}:
        source = "".join(cell.get("source", ""))
        yield fenced(source, language) if cell["cell_type"] == "code" else source.strip()
    if not removed & {"cell", "output"}:
        yield from (_output(output, left_out) for output in cell.get("outputs", ()))


def _output(output: dict[str, Any], left_out: LeftOut) -> str:
    data = output.get("data", {})
    if output["output_type"] == "error":
        return fenced(f"{output['ename']}: {output['evalue']}", "output")
    if "text/markdown" in data:
        return "".join(data["text/markdown"]).strip()
    if "text/html" in data and (text := read_html("".join(data["text/html"]), left_out).text):
        return text
    if any(kind.startswith("image/") for kind in data):
        return ""
    printed = _COLOURS.sub("", "".join(output.get("text") or data.get("text/plain", "")))
    return fenced(_OVERWRITTEN.sub("", printed).replace("\r", ""), "output")

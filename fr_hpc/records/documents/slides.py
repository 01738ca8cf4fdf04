"""PowerPoint files as Markdown, with a heading for each slide."""

from collections.abc import Iterator
from typing import Any

import pptx

from fr_hpc.records.documents.boxes import boxes_in_words
from fr_hpc.records.documents.equations import OFFICE_EQUATION, office_equation
from fr_hpc.records.documents.file import DocumentFile, LeftOut, Page
from fr_hpc.records.documents.grids import as_markdown
from fr_hpc.records.documents.html import superscript
from fr_hpc.records.documents.symbols import PRIVATE, as_shown
from fr_hpc.records.positions import paged
from fr_hpc.text.cells import Cell, filled

_CHOICE = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Choice"
_DRAWN = ".//a:graphicData[contains(@uri, 'chart') or contains(@uri, 'diagram')]"
_COLUMN_STEP = 180_000  # half a centimetre


def read(file: DocumentFile) -> Page:
    deck = pptx.Presentation(file.zipped())
    slides = (_Slide(deck, file.left_out).text(*each) for each in enumerate(deck.slides, 1))
    return Page(paged(map(boxes_in_words, slides)))


def _in_reading_order(shapes: list[Any]) -> list[Any]:
    """Row by row, but a tall shape follows the label above it, as in two plans side by side."""
    labels: dict[int, tuple[int, list[Any]]] = {}  # by column: the last shape's height and block
    blocks: list[list[Any]] = []
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        column, height = round((shape.left or 0) / _COLUMN_STEP), shape.height or 0
        above, block = labels.get(column, (height, []))
        if height <= 1.5 * above:
            blocks.append(block := [])
        block.append(shape)
        labels[column] = height, block
    return [shape for block in blocks for shape in block]


class _Slide:
    def __init__(self, deck: Any, left_out: LeftOut) -> None:
        self._width, self._height = deck.slide_width, deck.slide_height
        self._left_out = left_out

    def text(self, number: int, slide: Any) -> str:
        if slide.element.get("show") in ("0", "false"):
            self._left_out.count("hidden slide")
            return ""
        # A shape with an equation is wrapped, with a picture of it for older programs.
        for choice in list(slide.element.iter(_CHOICE)):
            for shape in choice.findall("{*}sp") + choice.findall("{*}graphicFrame"):
                choice.getparent().addprevious(shape)
        title = slide.shapes.title
        shown = [shape for shape in slide.shapes if self._is_shown(shape, on_slide=True)]
        heading = self._words(title) if title in shown else ""
        # A slide without a title still ends the one before it.
        blocks = [f"# {heading or f'Slide {number}'}"]
        blocks += self._blocks([shape for shape in shown if shape != title])
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame):
            blocks.append("\n".join(map(self._line, notes.paragraphs)).strip())
        return "\n\n".join(filter(None, blocks))

    def _is_shown(self, shape: Any, *, on_slide: bool) -> bool:
        """People also put a shape aside by dragging it off the slide."""
        is_hidden = bool(shape.element.xpath("./*/p:cNvPr[@hidden='1' or @hidden='true']"))
        box = (shape.left, shape.top, shape.width, shape.height, self._width, self._height)
        if on_slide and None not in box:
            left, top, width, height, right, bottom = box
            is_hidden |= left >= right or top >= bottom or left + width < 0 or top + height < 0
        self._left_out.count("hidden shape", is_hidden)
        return not is_hidden

    def _blocks(self, shapes: list[Any]) -> Iterator[str]:
        for shape in _in_reading_order(shapes):
            if hasattr(shape, "shapes"):
                yield from self._blocks(
                    [each for each in shape.shapes if self._is_shown(each, on_slide=False)]
                )
            elif getattr(shape, "has_table", False):
                placed = {
                    (row, column): Cell(self._words(cell), False, cell.span_height, cell.span_width)
                    for row, cells in enumerate(shape.table.rows)
                    for column, cell in enumerate(cells.cells)
                    if not cell.is_spanned
                }
                yield as_markdown(filled(placed))
            elif shape.has_text_frame:
                paragraphs = shape.text_frame.paragraphs
                lines = [(p.level, text) for p in paragraphs if (text := self._line(p))]
                items = (f"{'  ' * level}- {text}" for level, text in lines)
                yield lines[0][1] if len(lines) == 1 else "\n".join(items)
            elif shape.element.xpath(_DRAWN):
                self._left_out.count("chart")

    def _words(self, holder: Any) -> str:
        return " ".join(map(self._line, holder.text_frame.paragraphs)).strip()

    def _line(self, paragraph: Any) -> str:
        return " ".join("".join(map(self._run, paragraph._p)).split())

    def _run(self, run: Any) -> str:
        if equations := list(run.iter(OFFICE_EQUATION)):
            return " ".join(map(office_equation, equations))
        text: str = run.findtext("{*}t") or " " * run.tag.endswith("}br")
        style = run.find("{*}rPr")
        if style is None or not text.strip():
            return text
        if style.get("strike", "noStrike") != "noStrike":
            self._left_out.count("struck-out passage")
            return ""
        for font in style.iterfind("{*}sym" if min(text) >= PRIVATE else "{*}latin"):
            text = as_shown(text, font.get("typeface"))
        return superscript(text) if float(style.get("baseline", "0").rstrip("%")) > 0 else text

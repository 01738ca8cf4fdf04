"""HTML as Markdown, so that its headings, lists, tables and code reach the checker."""

import re
from typing import Any

from markdownify import MarkdownConverter
from selectolax.lexbor import LexborHTMLParser, LexborNode

from fr_hpc.records.documents.boxes import EMPTY, TICKED, boxes_in_words
from fr_hpc.records.documents.equations import grouped, mathml_equation
from fr_hpc.records.documents.file import DocumentFile, LeftOut, Page
from fr_hpc.records.documents.grids import as_markdown
from fr_hpc.records.documents.unseen import parsed, remove_furniture, remove_unseen
from fr_hpc.text.cells import Cell, html_cell, spread

# Their marks would only spoil a quotation.
_PLAIN = ":is(a, em, font, i, span, u):not([role*=cell], [role$=header])"
# Pages also build tables of other elements, and say so with their roles.
_ROLES = {"table": "table", "grid": "table", "row": "tr", "cell": "td", "gridcell": "td"}
_ROLES |= {"columnheader": "th", "rowheader": "th"}
# The whole name of an icon in a font such as Font Awesome, so "no-check" and "no-wrap" are none.
_ICON = re.compile(
    r"(?:(?:fa|bi|icon|glyphicon|mdi|octicon|lucide|ti|ri)[-_])?"
    r"(?:(check|checkmark|tick|yes|ok)|times|cross|xmark|x|close|no)"
    r"(?:[-_](?:circle|square|mark|icon|fill|line|solid|bold|lg|o))*"
)
_PICTURE_NAME = re.compile(r"\S+\.(?:png|gif|jpe?g|svg|webp)", re.IGNORECASE)
_RAISED_FRACTION = re.compile(r"<sup>(\d+)</sup>[/⁄]<sub>(\d+)</sub>")


def read(file: DocumentFile) -> Page:
    return read_html(file.text(), file.left_out)


def read_html(markup: str, left_out: LeftOut) -> Page:
    tree = parsed(markup)
    remove_unseen(tree, left_out)
    heading = tree.css_first("head > title") or tree.css_first("h1")
    title = " ".join(heading.text().split()) if heading else ""
    for icon in tree.css(":is(td, th) :is(img, svg, i, span)"):
        if mark := _meaning(icon):
            icon.insert_before(f" {mark} ")
    for note in tree.css("sup:has(a), a > sup"):  # a footnote's number is no exponent
        note.replace_with(f" [{note.text().strip('[] ')}]")
    remove_furniture(tree)
    _write_fields(tree)
    for equation in reversed(tree.css("math")):
        equation.replace_with(mathml_equation(equation))
    for wrapper in tree.css(_PLAIN):
        wrapper.unwrap(delete_empty=True)
    body = _RAISED_FRACTION.sub(r" \1/\2", (tree.body and tree.body.html) or "")
    text = _Converter().convert(body.replace("&nbsp;", " ").replace("\N{SOFT HYPHEN}", ""))
    return Page(boxes_in_words(re.sub(r"\n\s*\n", "\n\n", text).strip()), title)


def superscript(text: str) -> str:
    """As in 10^6, which would otherwise read as 106."""
    if not re.search(r"\w", text) or text.strip() in ("st", "nd", "rd", "th", "TM"):
        return text
    return f"^{grouped(text)}{text[len(text.rstrip()) :]}"


def _write_fields(tree: LexborHTMLParser) -> None:
    """A form says what was chosen, and not what could have been."""
    for field in tree.css("input"):
        kind = (field.attributes.get("type") or "text").lower()
        if kind in ("checkbox", "radio"):
            field.replace_with(f" {TICKED if 'checked' in field.attributes else EMPTY} ")
        elif kind not in ("hidden", "password", "submit", "button", "reset"):
            field.replace_with(f" {field.attributes.get('value') or ''} ")
    for menu in tree.css("select"):
        chosen = menu.css("option[selected]") or menu.css("option")[:1]
        menu.replace_with(f" {', '.join(option.text() for option in chosen)} ")


def _meaning(icon: LexborNode) -> str | None:
    """What a picture in a cell says, since tables often give yes and no as icons."""
    attributes = icon.attributes
    if icon.text().strip():
        return icon.text() if icon.tag == "svg" else None
    label = next(filter(None, map(attributes.get, ("alt", "aria-label", "title"))), None)
    if label and not _PICTURE_NAME.fullmatch(label):
        return label
    names = map(_ICON.fullmatch, (attributes.get("class") or "").lower().split())
    marks = {"✓" if name[1] else "✗" for name in names if name}
    return marks.pop() if len(marks) == 1 else None


class _Converter(MarkdownConverter):  # type: ignore[misc]
    """markdownify calls `convert_TAG` with each element and the Markdown of what it holds."""

    class Options:
        heading_style = "atx"
        bullets = "-"
        escape_asterisks = escape_underscores = False
        wrap, wrap_width = True, None  # a line end in the source is only a space

    def convert_soup(self, soup: Any) -> str:
        for table in soup.find_all(role=("table", "grid")):
            cells = [cell for row in table(role="row") for cell in row(recursive=False)]
            is_plain = cells and all(cell.get("role") in _ROLES for cell in cells)
            for part in [table, *table.find_all(role=True)] if is_plain else ():
                part.name = _ROLES.get(part["role"], part.name)
        return str(super().convert_soup(soup))

    def convert_div(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return f"\n\n{text.strip()}\n\n"

    convert_address = convert_aside = convert_details = convert_figure = convert_div
    convert_footer = convert_form = convert_header = convert_main = convert_summary = convert_div
    convert_tr = convert_div

    def convert_b(self, el: Any, text: str, parent_tags: set[str]) -> str:
        """Bold is kept only for a whole paragraph, which people use as a heading."""
        is_line = el.parent.name == "p" and el.parent.get_text().strip() == el.get_text().strip()
        is_kept = is_line and text.strip() and "_inline" not in parent_tags
        return f"**{text.strip()}**" if is_kept else text

    convert_strong = convert_b

    def convert_sup(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return superscript(text)

    def convert_dt(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return f"\n\n{text.strip().removesuffix(':')}:\n\n"

    def convert_dd(self, el: Any, text: str, parent_tags: set[str]) -> str:
        """As a list item, so that it is read with its term."""
        return "\n\n- " + text.strip().replace("\n", "\n  ") + "\n\n" if text.strip() else ""

    def process_tag(self, node: Any, parent_tags: set[str] | None = None) -> str:
        if node.name != "table":
            return super().process_tag(node, parent_tags)  # type: ignore[no-any-return]
        # markdownify's own tables shift the cells beside a rowspan into the wrong column.
        rows = [row for row in node.find_all("tr") if row.find_parent("table") is node]
        cells = [row.find_all(["td", "th"], recursive=False) for row in rows]
        caption = node.find("caption", recursive=False)
        above = f"\n\n{self._content(caption)}\n\n" if caption else "\n\n"
        is_layout = node.get("role") == "presentation" or (
            not node.select_one("th") and node.select_one("table, h1, h2, h3, pre")
        )
        if is_layout:
            return above + "".join(f"{self._content(cell)}\n\n" for row in cells for cell in row)
        grid = spread([[self._cell(cell) for cell in row] for row in cells])
        return f"{above}{as_markdown(grid)}\n\n"

    def _content(self, el: Any, *tags: str) -> str:
        el.name = "div"
        return self.process_tag(el, set(tags)).strip()

    def _cell(self, el: Any) -> Cell:
        is_header = el.name == "th" or el.parent.name == "thead"
        text = self._content(el, "_inline")
        return html_cell(text, is_header, el.get("rowspan"), el.get("colspan"))

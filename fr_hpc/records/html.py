"""HTML as Markdown, so that its headings, lists, tables and code reach the checker."""

import re
from typing import Any

from markdownify import MarkdownConverter
from selectolax.lexbor import LexborHTMLParser, LexborNode

from fr_hpc.records.grids import Cell, as_markdown, spread
from fr_hpc.text.markup import ERASED
from fr_hpc.text.struck import without_struck

_UNSEEN = (
    "head, script, style, template, noscript, svg, img, video, audio, iframe, nav, [hidden], "
    "[role=navigation], a.headerlink, a[href*='note-ref-']"
)
# Their marks would only spoil a quotation.
_PLAIN = ["a", "em", "font", "i", "span", "u"]
_TICK = re.compile(r"\b(?:check|checkmark|tick|yes)\b")
_CROSS = re.compile(r"\b(?:times|cross|xmark|x|close|no)\b")


def read_html(markup: str) -> tuple[str, str]:
    """The page's text and title."""
    tree = LexborHTMLParser(without_struck(markup).replace(ERASED, ""))  # it closes open tags
    heading = tree.css_first("head > title") or tree.css_first("h1")
    title = " ".join(heading.text().split()) if heading else ""
    for icon in tree.css(":is(td, th) :is(img, svg, i, span, input)"):
        if mark := _meaning(icon):
            icon.insert_before(f" {mark} ")
    for note in tree.css("sup:has(a), a > sup"):  # a footnote's number is no exponent
        note.replace_with(f" [{note.text().strip('[] ')}]")
    for node in reversed(tree.css(_UNSEEN)):  # inner ones first
        node.decompose()
    tree.unwrap_tags(_PLAIN, delete_empty=True)
    body = (tree.body and tree.body.html) or ""
    text = _Converter().convert(body.replace("&nbsp;", " "))
    return re.sub(r"\n\s*\n", "\n\n", text).strip(), title


def _meaning(icon: LexborNode) -> str | None:
    """What a picture in a cell says, since tables often give yes and no as icons."""
    attributes = icon.attributes
    if icon.tag == "input":
        is_box = attributes.get("type") == "checkbox"
        return ("✓" if "checked" in attributes else "✗") if is_box else attributes.get("value")
    if icon.text().strip():
        return icon.text() if icon.tag == "svg" else None
    if label := next(filter(None, map(attributes.get, ("alt", "aria-label", "title"))), None):
        return label
    name = f"{attributes.get('class')} {(attributes.get('src') or '').rpartition('/')[2][:80]}"
    words = name.lower().replace("_", " ")
    return "✓" if _TICK.search(words) else "✗" if _CROSS.search(words) else None


class _Converter(MarkdownConverter):  # type: ignore[misc]
    """markdownify calls `convert_TAG` with each element and the Markdown of what it holds."""

    class Options:
        heading_style = "atx"
        bullets = "-"
        escape_asterisks = escape_underscores = False
        wrap, wrap_width = True, None  # a line end in the source is only a space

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
        if not re.search(r"\w", text) or text.strip() in ("st", "nd", "rd", "th", "TM"):
            return text
        is_simple = re.fullmatch(r"[-−–+]?[\w.]+", text.strip())
        return f"^{text.lstrip()}" if is_simple else f"^({text.strip()})"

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
        spans = (el.get(name, "").strip() for name in ("rowspan", "colspan"))
        rows, columns = (min(int(span), 1000) if span.isdecimal() else 1 for span in spans)
        return Cell(self._content(el, "_inline"), is_header, rows or 1000, columns or 1)

"""Take out of a web page what a reader wouldn't see, or sees struck out."""

import re
from contextlib import suppress

import css_inline
from selectolax.lexbor import LexborHTMLParser, LexborNode

from fr_hpc.records.documents.file import LeftOut

_NO_CONTENT = (
    "head, script, style, template, noscript, svg, img, video, audio, iframe, nav, datalist, "
    "[role=navigation], a.headerlink, a[href*='note-ref-'], annotation, annotation-xml, rt, "
    ".katex-html"
)
# Style sheets in other files aren't read, but the common frameworks agree on these names.
_HIDING_CLASSES = {"hidden", "d-none", "is-hidden", "invisible"}
_STRIKING_CLASSES = {"line-through", "text-decoration-line-through", "strikethrough"}
_SHOWN_ON_A_WIDE_SCREEN = re.compile(r"\b(?:sm|md|lg|xx?l)[:-](?:block|flex|grid|inline|table)")
_MAY_BE_UNSEEN = "body :is([style], [class], [hidden], s, strike, del, dialog)"
_SAYS_WHAT_IS_SEEN = re.compile(r"display|visibility|line-through|opacity", re.IGNORECASE)
_HIDDEN, _STRUCK = "hidden passage", "struck-out passage"


def parsed(markup: str) -> LexborHTMLParser:
    """With the rules of its style sheets written on the elements that they apply to."""
    tree = LexborHTMLParser(markup)
    for sheet in tree.css("style[media=print i]"):
        sheet.decompose()
    if any(_SAYS_WHAT_IS_SEEN.search(sheet.text()) for sheet in tree.css("style")):
        with suppress(css_inline.InlineError):  # a browser too passes over a broken sheet
            return LexborHTMLParser(
                css_inline.inline(tree.html or "", load_remote_stylesheets=False)
            )
    return tree


def remove_unseen(tree: LexborHTMLParser, left_out: LeftOut) -> None:
    gone: set[int] = set()
    for node in tree.css(_MAY_BE_UNSEEN):  # outer ones first
        # Wikipedia shows a picture of each formula, and hides the formula itself.
        if node.mem_id in gone or not (reason := _why_unseen(node)) or _is_formula(node):
            continue
        left_out.count(reason, bool(node.text().strip()) and not node.css_matches(_NO_CONTENT))
        inside = list(node.traverse())
        gone.update(each.mem_id for each in inside)
        # A cell keeps its place in the table, unless the browser closes the gap.
        if node.tag in ("td", "th", "tr") and not _is_not_displayed(node):
            for cell in [node] if node.tag != "tr" else list(node.iter()):
                for child in list(cell.iter(include_text=True)):
                    child.decompose(recursive=False)
        else:
            node.decompose(recursive=False)


def remove_furniture(tree: LexborHTMLParser) -> None:
    for node in reversed(tree.css(_NO_CONTENT)):  # inner ones first
        node.decompose()


def _why_unseen(node: LexborNode) -> str | None:
    style, classes = _style(node), set((node.attributes.get("class") or "").split())
    is_blank = any(
        re.fullmatch(r"0[a-z%]*", style.get(key, "")) for key in ("opacity", "font-size")
    )
    if (
        _is_not_displayed(node)
        or style.get("visibility") in ("hidden", "collapse")
        or (node.tag == "dialog" and "open" not in node.attributes)
        # Around other elements, a size or opacity of 0 is a trick of layout or of animation.
        or (is_blank and next(node.iter(), None) is None)
    ):
        return _HIDDEN
    line = style.get("text-decoration", "") + style.get("text-decoration-line", "")
    is_struck = node.tag in ("s", "strike", "del") or "line-through" in line
    return _STRUCK if is_struck or classes & _STRIKING_CLASSES else None


def _is_formula(node: LexborNode) -> bool:
    is_pictured = node.next is not None and node.next.tag == "img"
    return is_pictured and [child.tag for child in node.iter()] == ["math"]


def _is_not_displayed(node: LexborNode) -> bool:
    attributes = node.attributes
    classes = attributes.get("class") or ""
    if _SHOWN_ON_A_WIDE_SCREEN.search(classes):
        return False
    if display := _style(node).get("display"):
        return display == "none"
    is_marked = "hidden" in attributes and attributes["hidden"] != "until-found"
    return is_marked or not _HIDING_CLASSES.isdisjoint(classes.split())


def _style(node: LexborNode) -> dict[str, str]:
    style = (node.attributes.get("style") or "").lower().replace("!important", "")
    declarations = (declaration.partition(":") for declaration in style.split(";"))
    return {key.strip(): value.strip() for key, _, value in declarations}

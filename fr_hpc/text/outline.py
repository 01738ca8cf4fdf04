"""A text's blocks in order, each with the headings and lead-ins that stand above it."""

import re
from collections.abc import Iterator

from fr_hpc.text.blocks import BARE_LINE, BOLD_LINE, Block, Label, Span
from fr_hpc.text.fields import is_record, line_fields, record_blocks
from fr_hpc.text.lines import FINISHED, LINE, LIST_STEP
from fr_hpc.text.markdown import markdown_blocks
from fr_hpc.text.markup import plain
from fr_hpc.text.sentences import sentence_spans
from fr_hpc.text.web import html_blocks

LONGEST_LABEL = 250

_PAGE = re.compile(
    r"\s*<(?:!doctype|html|body|article|section|h[1-6]|p|ul|ol|div)\b", re.IGNORECASE
)
_TABLE = re.compile(
    r"^[ \t]*<table\b|(?<![`\w])<table\b(?=[^<>]*>\s*<t)", re.IGNORECASE | re.MULTILINE
)
_TABLE_END = re.compile(r"</table\s*>", re.IGNORECASE)
_POINTS_AHEAD = re.compile(r"\b(?:following|follows|these|below|here (?:is|are))\b", re.IGNORECASE)


def read_blocks(text: str) -> list[Block]:
    if is_record(text) and (fields := record_blocks(text, 0, len(text))):
        return fields
    blocks = list(_laid_out(text))
    # Where a text marks its headings, a short line is only a caption or a link.
    marks_headings = sum(b.kind == "heading" and b.depth < BOLD_LINE for b in blocks) > 1
    headings: list[tuple[int, Label]] = []
    lead_ins: list[tuple[int, Label]] = []
    opener: tuple[Label, ...] = ()  # a lead-in to the next paragraph, and to no list
    fence, outside = None, headings
    for at, block in enumerate(blocks):
        if block.fence != fence:
            outside = outside if fence else headings
            fence, headings = block.fence, list(outside)
        following = blocks[at + 1] if at + 1 < len(blocks) else None
        is_bare = block.kind == "heading" and block.depth == BARE_LINE
        if is_bare and (marks_headings or not _heads(text, following)):
            block = block._replace(kind="prose", depth=0)
        is_heading = block.kind == "heading"
        if is_heading:
            headings = [each for each in headings if each[0] < block.depth]
        lead_ins = [each for each in lead_ins if each[0] < block.depth and not is_heading]
        if opener and (block.kind != "prose" or _has_left(text, opener[0], blocks[at - 1], block)):
            opener = ()
        above = tuple(label for _, label in headings + lead_ins)
        lead_in = None if is_heading else _lead_in(text, block, following)
        blocks[at] = block._replace(context=above + (() if lead_in else opener) + block.context)
        if is_heading:
            words = block.said or plain(text[slice(*block.span)])
            label = Label(block.span, words[:LONGEST_LABEL], True)
            # The first heading often repeats the title, and then stands in for it.
            if len(headings) == 1 and headings[0][0] == 0 and headings[0][1].text == words:
                headings = [(0, label)]
            else:
                headings.append((block.depth, label))
        elif lead_in and following and following.depth > block.depth:
            lead_ins.append((block.depth, lead_in))
        elif lead_in:
            opener = (lead_in,)
    return blocks


def _laid_out(text: str) -> Iterator[Block]:
    start = int(text.startswith("\ufeff"))
    if _is_page(text, start):
        yield from html_blocks(text, start, len(text))
        return
    if matter := _front_matter(text, start):
        for field in line_fields(text, *matter):
            key, _, title = (field.said or "").partition(": ")
            is_title = key.lower() == "title" and not field.context
            yield Block("heading", field.span, 0, title) if is_title else field
        start = matter[1] + len("---")
    while "<" in text and (table := _TABLE.search(text, start)):
        if not (end := _TABLE_END.search(text, table.end())):
            break
        yield from markdown_blocks(text, start, table.start())
        yield from html_blocks(text, table.start(), end.end())
        start = end.end()
    yield from markdown_blocks(text, start, len(text))


def _is_page(text: str, start: int) -> bool:
    if not (_PAGE.match(text, start) and text.rstrip().endswith(">")):
        return False
    marks = ("```", "|", *("#" * rank + " " for rank in range(1, 7)))
    return not any(line.startswith(marks) for line in text.split("\n"))


def _front_matter(text: str, start: int) -> Span | None:
    """The YAML between two lines of dashes at the top. Prose between two rules is none."""
    lines = LINE.finditer(text, start)
    if not text.startswith("---", start) or next(lines)[0] != "---":
        return None
    has_key = False
    for line in lines:
        if line[0] in ("---", "..."):
            return (start + len("---"), line.start()) if has_key else None
        key, colon, _ = f"{line[0]} ".partition(": ")
        if colon and " " not in key:
            has_key = True
        elif line[0][0] not in "#-" and text[line.start() - 1] not in " \t":
            break
    return None


def _heads(text: str, following: Block | None) -> bool:
    """A short line among others like it is an entry of a menu or a list, and heads nothing."""
    if following is None or following.kind == "heading":
        return False
    words = text[slice(*following.span)]
    return following.kind != "prose" or ":" in words or bool(FINISHED.search(words[-200:]))


def _has_left(text: str, opener: Label, previous: Block, block: Block) -> bool:
    is_first = previous.span[1] == opener.span[1]
    return not is_first and text.count("\n", previous.span[1], block.span[0]) > 1


def _lead_in(text: str, block: Block, following: Block | None) -> Label | None:
    """The sentence with which `block` introduces what follows it."""
    if block.kind not in ("prose", "item") or following is None or following.kind == "heading":
        return None
    ends_in_colon = text[slice(*block.span)].rstrip("*_").endswith((":", "："))
    if not ends_in_colon and following.depth <= block.depth:
        return None
    if not (spans := list(sentence_spans(text, *block.span))):
        return None
    has_sublist = block.kind == "item" and following.depth >= block.depth + LIST_STEP - 1
    span = spans[0] if has_sublist and not ends_in_colon else spans[-1]
    words = plain(text[slice(*span)])
    leads = (
        ends_in_colon or has_sublist or not FINISHED.search(words) or _POINTS_AHEAD.search(words)
    )
    return Label(span, words) if leads and len(words) <= LONGEST_LABEL else None

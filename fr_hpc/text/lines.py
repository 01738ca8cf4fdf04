"""A paragraph's lines: which were only wrapped, as in a PDF, and which stand by themselves."""

import re
from collections.abc import Iterator
from itertools import pairwise

from fr_hpc.text.blocks import BARE_LINE, BOLD_LINE, Block, Kind, Label, Span
from fr_hpc.text.markup import BULLET, one_line

LIST_STEP = 4  # the depth of one level of a list, with room for what is nested within an item
LONGEST_REPEATED = 80  # a longer label is not said again with each line below it
FINISHED = re.compile(r"[.!?。！？…:：;][\"'”’)\]*_]*(?: ?\[[^\[\]]*\])*$")
# No sentence or heading ends in one of these.
UNFINISHED = re.compile(
    r"(?:[,，、/&-]|\b(?:an?|and|are|as|at|be|been|but|by|cannot|for|from|has|have|if|in|into|is"
    r"|its|may|must|never|nor|of|on|or|than|that|the|their|to|unless|was|were|when|whether|which"
    r"|will|with|without))$"
)

LINE = re.compile(r"\S(?:[^\n\r\f\u2028\u2029]*\S)?")
_BOLD = re.compile(r"(?:\d+[.)] )?(\*\*|__)(?:(?!\1).){1,100}\1:?")
_KEY_AND_VALUE = re.compile(r"[*_]{0,4}[^\W\d][\w ()/-]{0,30}[*_]{0,4}[:：][*_]*\s+\S")
_TITLE_WORDS = 8
# A line that stops without punctuation was wrapped if it is this long, or nearly fills its column.
_WRAPPED_CHARS = 60
_FULL = 0.75


def paragraph_blocks(text: str, start: int, end: int, depth: int, kind: Kind) -> Iterator[Block]:
    """`kind` is that of the first line: "item" where the paragraph opens one."""
    lines = list(LINE.finditer(text, start, end))
    width = _column_width([line[0] for line in lines])
    runs: list[list[re.Match[str]]] = []
    for line in lines:
        if runs and _continues(runs[-1][-1][0], line[0], width, _indent(text, line.start())):
            runs[-1].append(line)
        else:
            runs.append([line])
    may_be_bare = True
    for number, run in enumerate(runs):
        span, first = (run[0].start(), run[-1].end()), run[0][0]
        indent = _indent(text, span[0])
        if number == 0 and kind == "item":
            block = Block("item", span, depth)
        elif len(run) == 1 and not depth and (rank := _title_rank(first, may_be_bare)):
            block = Block("heading", span, rank)
        elif BULLET.match(first):
            block = Block("item", span, depth + LIST_STEP * (1 + indent // 2))
        elif kind == "item":
            block = Block("prose", span, depth + 2 if indent else 0)
        else:
            block = Block("prose", span, depth)
        # A short line after a colon, or last in its paragraph, is an entry of a list.
        last = run[-1][0][-200:]
        is_closed = block.kind != "prose" or bool(FINISHED.search(last) and ":" not in last[-3:])
        may_be_bare = is_closed and number + 2 < len(runs)
        yield block


def indented_lines(text: str, start: int, end: int) -> Iterator[tuple[Span, tuple[Label, ...]]]:
    """Each line with the less indented ones above it, as an option's help with the option."""
    parents: list[tuple[int, Label]] = []
    for line in LINE.finditer(text, start, end):
        if not line[0].startswith(("```", "~~~")):
            indent = _indent(text, line.start())
            parents = [each for each in parents if each[0] < indent]
            yield line.span(), tuple(label for _, label in parents[-3:])
            parents.append((indent, Label(line.span(), one_line(line[0][:LONGEST_REPEATED]))))


def _title_rank(line: str, may_be_bare: bool) -> int:
    """Plain text and chat answers mark a heading by bold type, or only by a short line."""
    words = line.strip("*_")
    if len(words.split()) > _TITLE_WORDS or words.endswith((".", "!", "。", "！")):
        return 0
    if any(any(map(str.isalnum, words.partition(mark)[2])) for mark in ":：=|" if mark in words):
        return 0
    if _BOLD.fullmatch(line):
        return 0 if words.endswith(":") else BOLD_LINE
    is_bare = line[0].isupper() and not (FINISHED.search(line[-200:]) or UNFINISHED.search(line))
    return BARE_LINE if is_bare and may_be_bare else 0


def _column_width(lines: list[str]) -> int:
    """How wide the lines are, where some show that the paragraph was wrapped."""
    is_wrapped = any(
        line[0].islower() or UNFINISHED.search(previous[-12:]) for previous, line in pairwise(lines)
    )
    return sorted(map(len, lines))[len(lines) * 3 // 4] if is_wrapped else 1000


def _continues(previous: str, line: str, width: int, indent: int) -> bool:
    is_option = line[0] == "-" and line[1:].removeprefix("-")[:1].isalpha()
    if BULLET.match(line) or is_option or _BOLD.fullmatch(previous):
        return False
    if _KEY_AND_VALUE.match(line) and (_KEY_AND_VALUE.match(previous) or line[0] in "*_"):
        return False
    if UNFINISHED.search(previous[-12:]):
        return True
    if FINISHED.search(previous[-200:]):
        return line[0].islower() and previous[-1] not in ":："
    if BULLET.match(previous) and not indent:
        return line[0].islower() and len(previous) >= _WRAPPED_CHARS // 2
    return line[0].islower() or len(previous) >= min(_WRAPPED_CHARS, _FULL * width)


def _indent(text: str, at: int) -> int:
    before = text[max(0, at - 40) : at]
    return len(before) - len(before.rstrip(" \t"))

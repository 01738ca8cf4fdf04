"""A model's notes to itself, which are no part of its answer."""

import re
from collections.abc import Iterator

from fr_hpc.text.blocks import Span

_THINKING_TAG = re.compile(r"<(/?)(?:think(?:ing)?|reasoning|thought|scratchpad)>", re.IGNORECASE)


def thinking(text: str) -> Iterator[Span]:
    """A model's notes to itself. The opening or the closing tag may be missing."""
    start: int | None = None
    for number, tag in enumerate(_THINKING_TAG.finditer(text)):
        line = text[max(0, tag.start() - 80) : tag.start()].rpartition("\n")[2]
        if line.endswith("`"):
            continue
        if not tag[1] and start is None:
            is_mentioned = line.strip() and not _THINKING_TAG.search(text, tag.end())
            start = None if is_mentioned else tag.start()
        elif tag[1] and (start is not None or number == 0):
            yield start or 0, tag.end()
            start = None
    if start is not None:
        yield start, len(text)


def without_thinking(text: str) -> str:
    """The text with line ends in place of its thinking, so that spans stay as they are."""
    kept, at = [], 0
    for start, end in thinking(text):
        kept += [text[at:start], "\n" * (end - start)]
        at = end
    return "".join([*kept, text[at:]])

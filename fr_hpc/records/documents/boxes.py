"""Tick boxes in words, so that an empty box denies its item."""

import re

TICKED, EMPTY = "☑", "☐"
BOXES = frozenset("☑☐☒🗹🗷⌧🞎🞏□")
_BOX = re.compile(f"([{TICKED}{EMPTY}])\ufe0f?")
_MARKS = re.compile(r"\s*(?:(?:[-#•]+|\d+\.) )?")
# Word's symbols. The private characters are those of the font Wingdings.
_OTHER_BOXES = str.maketrans("🗹🗷⌧\uf0fe\uf0fd🞎🞏", TICKED * 5 + EMPTY * 2)
_SQUARES = re.compile("[□◻❏❑❒\uf0a8\uf06f]")  # mere bullets, where nothing is ticked
_ANSWERS = ("yes", "no", "n/a", "true", "false")


def boxes_in_words(markdown: str) -> str:
    """Beside empty boxes a crossed one is ticked, unless others hold real ticks."""
    if markdown.isascii():
        return markdown
    has_ticks, markdown = TICKED in markdown, markdown.translate(_OTHER_BOXES)
    if TICKED in markdown or "☒" in markdown:
        markdown = _SQUARES.sub(EMPTY, markdown)
    if EMPTY in markdown and not has_ticks:
        markdown = markdown.replace("☒", TICKED)
    if not _BOX.search(markdown):
        return markdown
    return "\n".join(_line(line) if _BOX.search(line) else line for line in markdown.split("\n"))


def _line(line: str) -> str:
    if line.startswith("| "):
        return "| " + " | ".join(map(_choices, line[2:-2].split(" | "))) + " |"
    words = _MARKS.sub("", line, count=1)
    marks = line[: len(line) - len(words)]
    # As an item of a list it is read with the line that introduces the boxes.
    is_item = not marks.strip() and (_BOX.match(words) or _BOX.fullmatch(words.rstrip()[-1]))
    return marks + "- " * bool(is_item) + _choices(words.replace("**", ""))


def _choices(words: str) -> str:
    first, *rest = (piece.strip(" \t:;,/\xa0\u2002\u2003") for piece in _BOX.split(words))
    if not rest:
        return words
    boxes, labels, question = rest[::2], rest[1::2], first
    if not labels[-1]:  # each box follows its label
        question, _, first = first.replace("? ", "?: ").rpartition(": ")
        labels = [first, *labels[:-1]]
    chosen = [label for label, box in zip(labels, boxes, strict=True) if box == TICKED]
    if all(label.lower() in _ANSWERS for label in labels):
        said = ", ".join(chosen) or "not answered"
    else:
        answers = ("yes" if box == TICKED else "no" for box in boxes)
        pairs = zip(labels, answers, strict=True)
        said = "; ".join(f"{label.rstrip('.')}: {yes}" if label else yes for label, yes in pairs)
    return f"{question.removesuffix('?')}: {said}" if question else said

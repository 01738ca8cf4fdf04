"""The sentences within a block. sentencex reads the punctuation."""

import re
from collections.abc import Iterator

import sentencex

from fr_hpc.text.blocks import Span
from fr_hpc.text.markup import BULLET, CODE, LINK, TAG

# A longer sentence is cut into parts, each of which a judge can read beside its evidence.
LONGEST_BYTES = 800

# Their full stops end nothing.
_ABBREVIATION = re.compile(r"\b(?:et al|approx|incl|excl|resp)\.(?!\s+[A-Z])|-St\.")
_BRACKETED = re.compile(r"\[[^\[\]\n]{1,120}\](?:\([^()\s]{1,500}\))?|【[^【】]{1,120}】")
_NOTES = re.compile(
    rf"(?:\s*(?:(?!{LINK.pattern} [a-z])(?:{_BRACKETED.pattern})(?! [a-z])|[⁰¹²³⁴-⁹]"
    r"|\((?:[Ss]ources?\b|[Rr]ef\w*:|[Ss]ee |[Pp]assages? \d|\[)[^()]{0,120}(?:\([^()]*\))?\)\.?))+"
)
_OPENING_MARKS = re.compile(r"(?<=\s)(?:\*|<\w[^<>]*>)+$")
_WORD = re.compile(r"[^\W_]")
# sentencex takes quadratic time on Chinese and Japanese, so it sees this much at once.
_WINDOW_CHARS = 4000


def sentence_spans(text: str, start: int, end: int) -> Iterator[Span]:
    """In order, with only white space left out. A citation stays with the sentence before it."""
    for stop in _sentence_ends(text, start, end):
        if stop > start:
            yield from parts(text, start, stop)
            start = stop


def parts(text: str, start: int, end: int) -> Iterator[Span]:
    """The span without the white space around it, cut at a pause wherever it is too long."""
    while start < end:
        piece = text[start : min(end, start + LONGEST_BYTES)]
        piece = piece.encode(errors="replace")[:LONGEST_BYTES].decode(errors="ignore")
        if start + len(piece) < end:
            pauses = (piece.rfind(mark, len(piece) // 2) for mark in ("; ", ", ", "，", "、", " "))
            piece = piece[: next((at + 1 for at in pauses if at > 0), None)]
        if stripped := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            yield first, first + len(stripped)
        start += len(piece)


def _sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    if marker := BULLET.match(text, start, end):
        start = marker.end()
    while start < end:
        stop = min(start + _WINDOW_CHARS, end)
        window = text[start:stop]
        found = sentencex.get_sentence_boundaries("en", _masked(window))
        # Marks on their own belong to the sentence before them, and an opening "**" to the next.
        firsts = [each["start_index"] for each in found[1:] if _WORD.search(each["text"])]
        ends = [start + _boundary(window, first) for first in firsts]
        yield from ends
        if stop == end:
            break
        # Look again at the sentence that the window cut, unless it fills the window.
        start = ends[-1] if ends and ends[-1] > start else stop - _WINDOW_CHARS // 10
    yield end


def _masked(text: str) -> str:
    """The text, at the same length, without the marks that would mislead sentencex."""

    def word(found: re.Match[str]) -> str:
        return "X" * len(found[0])

    def note(found: re.Match[str]) -> str:
        follows_a_stop = text[max(0, found.start() - 1) : found.start()] in (".", "!", "?")
        return " " * len(found[0]) if follows_a_stop else word(found)

    text = text.encode(errors="replace").decode()
    if any(ending in text for ending in ("l.", "x.", "p.", "St.")):
        text = _ABBREVIATION.sub(word, text)
    text = _BRACKETED.sub(note, CODE.sub(word, text) if "`" in text else text)
    text = TAG.sub(lambda tag: " " * len(tag[0]), text)
    return text.replace("\n", " ").replace("\r", " ").replace("*", " ")


def _boundary(text: str, at: int) -> int:
    before = text[max(0, at - 500) : at]
    if before.endswith(("*", ">", "*\n", ">\n")) and (opening := _OPENING_MARKS.search(before)):
        at -= len(opening[0])
    notes = _NOTES.match(text, at)
    return notes.end() if notes else at

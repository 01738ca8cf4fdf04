"""Sentence spans in prose and Markdown: we read the layout, and sentencex the punctuation."""

import re
from collections.abc import Iterator

import sentencex

Span = tuple[int, int]

_LINE = re.compile(r"[^\n\r\f\u2028\u2029]*(?:\r\n|[\n\r\f\u2028\u2029]|\Z)")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_MARKER = re.compile(r"(?:#{1,6}|[-*+•–◦▪]|(?:\*\*)?\(?\d{1,3}[.)]|\(?[a-z]\))[ \t]+")
_TABLE_ROW_OR_RULE = re.compile(r"\||[-=*_: |]{3,}$")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LAYOUT = re.compile(r"[\n\r*]")
_WORD = re.compile(r"[^\W_]")
# A line this long that stops without punctuation was probably wrapped by an editor.
_WRAPPED_CHARS = 60
# sentencex takes quadratic time on Chinese and Japanese, so it sees this much at once.
_WINDOW_CHARS = 4000


def split_sentences(text: str) -> list[Span]:
    """The (start, end) of each sentence, in order. Only white space is left out.

    A heading, a list item or a paragraph never shares a span with its neighbours. A table row
    and a fenced block of code are one span each. A list's marker stays with its first sentence.
    """
    text = _SURROGATE.sub("?", text)  # sentencex takes only valid Unicode
    spans = []
    for start, end, is_prose in _blocks(text):
        for stop in _sentence_ends(text, start, end) if is_prose else [end]:
            piece = text[start:stop]
            if stripped := piece.strip():
                first = start + len(piece) - len(piece.lstrip())
                spans.append((first, first + len(stripped)))
            start = stop
    return spans


def _blocks(text: str) -> list[tuple[int, int, bool]]:
    """Runs of lines that no sentence crosses, as (start, end, is_prose)."""
    blocks: list[tuple[int, int, bool]] = []
    lines = list(_LINE.finditer(text))
    previous = ""
    number = 0
    while number < len(lines):
        start, line = lines[number].start(), lines[number][0].strip()
        last = _closing_fence(lines, number)
        is_prose = last == number and not _TABLE_ROW_OR_RULE.match(line)
        if is_prose and _continues(previous, line):
            start = blocks.pop()[0]
        blocks.append((start, lines[last].end(), is_prose))
        previous = line if is_prose else ""
        number = last + 1
    return blocks


def _closing_fence(lines: list[re.Match[str]], number: int) -> int:
    """The last line of the code that opens here. A fence that never closes hides no prose."""
    if fence := _FENCE.match(lines[number][0]):
        for later in range(number + 1, len(lines)):
            if lines[later][0].lstrip().startswith(fence[1]):
                return later
    return number


def _continues(previous: str, line: str) -> bool:
    if not previous or not line or previous.startswith("#") or _MARKER.match(line):
        return False
    unfinished = previous[-1].isalnum() or previous[-1] in ",，、"
    if _MARKER.match(previous) and previous[-1] != ",":
        return line[0].islower() and len(previous) >= _WRAPPED_CHARS // 2
    return line[0].islower() or (unfinished and len(previous) >= _WRAPPED_CHARS)


def _sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    start = end - len(text[start:end].lstrip())
    if marker := _MARKER.match(text, start, end):
        start = marker.end()
    while start < end:
        stop = min(start + _WINDOW_CHARS, end)
        window = text[start:stop]
        found = sentencex.get_sentence_boundaries("en", _LAYOUT.sub(" ", window))
        # Marks on their own belong to the sentence before them, and an opening "**" to the next.
        firsts = [each["start_index"] for each in found[1:] if _WORD.search(each["text"])]
        ends = [start + _before_emphasis(window, first) for first in firsts]
        yield from ends
        if stop == end:
            break
        # Look again at the sentence that the window cut, unless it fills the window.
        start = ends[-1] if ends and ends[-1] > start else stop - _WINDOW_CHARS // 10
    yield end


def _before_emphasis(text: str, at: int) -> int:
    while text[at].isspace() or text[at] == "*":
        at += 1
    opening = at
    while opening and text[opening - 1] == "*":
        opening -= 1
    return opening if text[opening - 1].isspace() else at

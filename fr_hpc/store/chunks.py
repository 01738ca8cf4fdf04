"""Cut a document into chunks of whole sentences, each of which its embedding model reads whole."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from fr_hpc.store.embedding import Embedder
from fr_hpc.text.blocks import Span
from fr_hpc.text.units import read_structure, tiled

# Even where a model reads more: a longer chunk blurs its vector and costs more to judge.
_MOST_TOKENS = 254
# A tokenizer may read a huge word as one unknown token, so length counts too.
_MOST_CHARS_A_TOKEN = 8
_SPACE = re.compile(r"\s+")


class Cut(NamedTuple):
    start: int
    end: int
    embedded: str  # what the model sees: the title, the headings above the chunk, and the chunk


def cut(text: str, title: str, embedder: Embedder) -> list[Cut]:
    """Chunks of about equal size that together hold every non-space character of `text`."""
    window = min(embedder.window_tokens, _MOST_TOKENS)
    title, tokens = _shortened(title, window // 4, embedder)
    window -= tokens
    structure = read_structure(text)
    room_above = window // 5 if any(block.context for block in structure.blocks) else 0
    window -= room_above
    pieces = list(_fitting(text, tiled(text, structure.units()), window, embedder))
    left = sum(tokens for _, tokens in pieces)
    chunks = []
    at = 0
    while at < len(pieces):
        # Sharing out what is left avoids a last chunk of one stray sentence.
        share = left / math.ceil(left / window)
        (start, end), size = pieces[at]
        at += 1
        while at < len(pieces) and size < share and size + pieces[at][1] <= window:
            end, size = pieces[at][0][1], size + pieces[at][1]
            at += 1
        # The nearest headings come first, since the rest may not fit.
        nearest_first = "\n".join(structure.above(start).split("\n")[::-1])
        above, _ = _shortened(nearest_first, room_above, embedder)
        chunks.append(Cut(start, end, title + above + structure.searched(start, end)))
        left -= size
    return chunks


def _shortened(line: str, window: int, embedder: Embedder) -> tuple[str, int]:
    """As much of a line as fits, with its line end, and its size in tokens."""
    if not (line := line.strip()):
        return "", 0
    (_, end), tokens = next(_fitting(line, [(0, len(line))], window, embedder))
    return line[:end] + "\n", tokens


def _fitting(
    text: str, spans: list[Span], window: int, embedder: Embedder
) -> Iterator[tuple[Span, int]]:
    """Each span with its size in tokens, halved until it fits the window."""
    longest = window * _MOST_CHARS_A_TOKEN
    counts = embedder.count_tokens(
        [text[start : min(end, start + longest)] for start, end in spans]
    )
    for (start, end), count in zip(spans, counts, strict=True):
        # One more for the white space that joins it to its neighbour.
        tokens = max(count, (end - start) // _MOST_CHARS_A_TOKEN) + 1
        if tokens <= window or end - start == 1:
            yield (start, end), tokens
        else:
            middle = (start + end) // 2
            space = _SPACE.search(text, middle, min(end, middle + 100))
            left_end, right_start = space.span() if space else (middle, middle)
            halves = [
                (start, start + len(text[start:left_end].rstrip())),
                (end - len(text[right_start:end].lstrip()), end),
            ]
            yield from _fitting(text, halves, window, embedder)

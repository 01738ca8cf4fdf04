"""Cut a document into chunks of whole sentences, each of which its embedding model reads whole."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from fr_hpc.store.embedding import Embedder
from fr_hpc.text.sentences import Span, split_sentences

# Even where a model reads more: a longer chunk blurs its vector and costs more to judge.
_MOST_TOKENS = 254
# A tokenizer may read a huge word as one unknown token, so length counts too.
_MOST_CHARS_A_TOKEN = 8
_SPACE = re.compile(r"\s+")


class Chunk(NamedTuple):
    start: int
    end: int
    embedded: str  # what the model sees: the title, then the chunk


def cut(text: str, title: str, embedder: Embedder) -> list[Chunk]:
    """Chunks of about equal size that together hold every non-space character of `text`."""
    window = min(embedder.window_tokens, _MOST_TOKENS)
    heading = ""
    if title := title.strip():
        (_, end), tokens = next(_fitting(title, [(0, len(title))], window // 4, embedder))
        heading = title[:end] + "\n"
        window -= tokens
    pieces = list(_fitting(text, split_sentences(text), window, embedder))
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
        chunks.append(Chunk(start, end, heading + text[start:end]))
        left -= size
    return chunks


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

"""Choose what the judge reads of the chunks found for a claim, and what is quoted of it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fr_hpc.text.sentences import split_sentences
from fr_hpc.text.terms import terms
from fr_hpc.validation.evidence.search import Chunk
from fr_hpc.validation.results import Span

SENTENCES_JUDGED = 3
SENTENCES_QUOTED = 2


class Passage(NamedTuple):
    text: str
    chunk: Chunk  # the one that is quoted
    quoted: Span  # within that chunk


class Sentence(NamedTuple):
    chunk: Chunk
    span: Span
    terms: frozenset[str]


def whole(chunk: Chunk) -> Passage:
    return Passage(_titled(chunk, chunk.content), chunk, (0, len(chunk.content)))


def narrowed(claim: str, passage: Passage) -> Passage:
    """The same passage, quoting only the sentences that bear on the claim."""
    chosen = _cover(claim, [passage.chunk], SENTENCES_QUOTED)
    return passage._replace(quoted=_quoted(chosen)) if chosen else passage


def focused(claim: str, chunks: Sequence[Chunk]) -> Passage:
    """The few sentences of one document's chunks that together say most of the claim."""
    if not (chosen := _cover(claim, chunks, SENTENCES_JUDGED)):
        return whole(chunks[0])
    in_order = sorted(chosen, key=lambda each: each.chunk.start + each.span[0])
    text = " ".join(each.chunk.content[slice(*each.span)] for each in in_order)
    return Passage(_titled(chunks[0], text), chosen[0].chunk, _quoted(chosen))


def share_missing(claim: str, text: str) -> float:
    """The share of the claim's words that `text` lacks."""
    wanted = _terms(claim)
    return len(wanted.difference(terms(text))) / max(len(wanted), 1)


def _titled(chunk: Chunk, text: str) -> str:
    return f"{chunk.title}\n{text}" if chunk.title else text


@lru_cache(maxsize=1024)
def _terms(claim: str) -> frozenset[str]:
    return frozenset(terms(claim))


@lru_cache(maxsize=4096)
def _split(content: str) -> list[tuple[Span, frozenset[str]]]:
    return [(span, frozenset(terms(content[slice(*span)]))) for span in split_sentences(content)]


def _cover(claim: str, chunks: Sequence[Chunk], most: int) -> list[Sentence]:
    """The sentence with most of the claim's words, then those that add most of the rest.

    Where no sentence has any, words can't choose, and none is chosen.
    """
    sentences = [Sentence(chunk, *parts) for chunk in chunks for parts in _split(chunk.content)]
    chosen: list[Sentence] = []
    missing = set(_terms(claim))
    while sentences and missing and len(chosen) < most:
        best = max(sentences, key=lambda sentence: len(missing & sentence.terms))
        if missing.isdisjoint(best.terms):
            break
        chosen.append(best)
        missing -= best.terms
    return chosen


def _quoted(chosen: list[Sentence]) -> Span:
    """From the first to the last chosen sentence in the best one's chunk."""
    spans = [sentence.span for sentence in chosen if sentence.chunk is chosen[0].chunk]
    return min(spans)[0], max(spans)[1]

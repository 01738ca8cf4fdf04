"""Choose what the judge reads of the chunks found for a claim, and what is quoted of it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fr_hpc.store.keywords import terms
from fr_hpc.store.sentences import split_sentences
from fr_hpc.validation.results import Span
from fr_hpc.validation.search import Chunk


class Reading(NamedTuple):
    """How much the embedded judge reads for one claim in one search."""

    passages: int
    sentences: int


READINGS = {"default": Reading(3, 3), "fast": Reading(1, 2)}


class Passage(NamedTuple):
    text: str
    chunk: Chunk  # the one that is quoted
    quoted: Span  # within that chunk


class Sentence(NamedTuple):
    chunk: Chunk
    span: Span
    terms: frozenset[str]

    @property
    def text(self) -> str:
        return self.chunk.content[slice(*self.span)]


def whole(chunk: Chunk) -> Passage:
    """A chunk as it is, for a judge that reads well at length."""
    return Passage(_titled(chunk, chunk.content), chunk, (0, len(chunk.content)))


def narrowed(claim: str, passage: Passage) -> Passage:
    """The same passage, quoting only the sentences that bear on the claim."""
    chosen = _cover(set(terms(claim)), _sentences([passage.chunk]), 2)
    return passage._replace(quoted=_quoted(chosen)) if chosen else passage


def focused(claim: str, chunks: Sequence[Chunk], reading: Reading) -> list[Passage]:
    """For each of the best documents, the few sentences that together say most of the claim."""
    documents = defaultdict(list)
    for chunk in chunks:
        documents[chunk.database_name, chunk.document_id].append(chunk)
    wanted = set(terms(claim))
    passages = []
    for found in list(documents.values())[: reading.passages]:
        if chosen := _cover(wanted, _sentences(found), reading.sentences):
            in_order = sorted(chosen, key=lambda each: each.chunk.start + each.span[0])
            text = _titled(found[0], " ".join(sentence.text for sentence in in_order))
            passages.append(Passage(text, chosen[0].chunk, _quoted(chosen)))
    return passages


def _titled(chunk: Chunk, text: str) -> str:
    return f"{chunk.title}\n{text}" if chunk.title else text


@lru_cache(maxsize=4096)
def _split(content: str) -> list[tuple[Span, frozenset[str]]]:
    return [(span, frozenset(terms(content[slice(*span)]))) for span in split_sentences(content)]


def _sentences(chunks: Sequence[Chunk]) -> list[Sentence]:
    return [Sentence(chunk, *parts) for chunk in chunks for parts in _split(chunk.content)]


def _cover(wanted: set[str], sentences: list[Sentence], most: int) -> list[Sentence]:
    """The sentence with most of the wanted terms, then those that add most of the rest."""
    chosen: list[Sentence] = []
    missing = set(wanted)
    while sentences and len(chosen) < most:
        best = max(sentences, key=lambda sentence: len(missing & sentence.terms))
        if chosen and not missing & best.terms:
            break
        chosen.append(best)
        missing -= best.terms
    return chosen


def _quoted(chosen: list[Sentence]) -> Span:
    """From the first to the last chosen sentence in the best one's chunk."""
    spans = [sentence.span for sentence in chosen if sentence.chunk is chosen[0].chunk]
    return min(spans)[0], max(spans)[1]

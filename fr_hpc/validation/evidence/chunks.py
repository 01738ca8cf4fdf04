"""What a search finds, and the search of the contexts that came with a text."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fr_hpc.errors import SettingsError
from fr_hpc.text.terms import terms
from fr_hpc.text.units import read_structure
from fr_hpc.validation.results import Scope, Span
from fr_hpc.validation.subject import Subject

CONTEXT_CHUNK_CHARS = 1000

Context = str | Mapping[str, Any]


class Chunk(NamedTuple):
    database_name: str
    document_id: str
    score: float
    span: Span
    document: str  # its whole text; of a database that is not ours, only the chunk
    title: str = ""
    scope: Scope = "all"
    subject: Subject = Subject()  # of the claim that it was found for
    elsewhere: frozenset[Span] = frozenset()  # its document's units that are about another subject

    @property
    def start(self) -> int:
        return self.span[0]

    @property
    def content(self) -> str:
        return self.document[slice(*self.span)]


def by_document(chunks: Iterable[Chunk]) -> list[list[Chunk]]:
    documents: dict[tuple[str, str], list[Chunk]] = {}
    for chunk in chunks:
        documents.setdefault((chunk.database_name, chunk.document_id), []).append(chunk)
    return list(documents.values())


class Contexts:
    """The passages that came with a text, ranked by the share of a claim's words that they hold.

    They were retrieved for this text already, so `similarity_threshold` doesn't apply.
    """

    def __init__(self, contexts: Sequence[Context]) -> None:
        self.titles: dict[str, str] = {}  # by id, in order
        self.chunks: list[Chunk] = []
        self._holders = defaultdict(list)
        for number, context in enumerate(contexts, 1):
            fields = context if isinstance(context, Mapping) else {"text": context}
            if not isinstance(text := fields.get("text"), str):
                problem = f'Context {number} must be a string, or a dict with a string "text".'
                raise SettingsError(problem)
            name = str(fields.get("id", f"context-{number}"))
            title = self.titles[name] = str(fields.get("title") or "")
            for span, words in _pieces(text):
                for term in words.union(terms(title)):
                    self._holders[term].append(len(self.chunks))
                self.chunks.append(Chunk("contexts", name, 0.0, span, text, title, "contexts"))

    def find(self, text: str, k: int, only: str | None = None) -> list[Chunk]:
        """The best `k` chunks, of all contexts or of one. Rare words count for more."""
        shared: defaultdict[int, float] = defaultdict(float)
        total = 0.0
        for term in dict.fromkeys(terms(text)):
            holders = self._holders.get(term, ())
            total += (weight := math.log(2 + len(self.chunks) / max(len(holders), 1)))
            for position in holders:
                shared[position] += weight
        allowed = [n for n, chunk in enumerate(self.chunks) if only in (None, chunk.document_id)]
        return [
            self.chunks[position]._replace(score=min(shared[position] / (total or 1), 1.0))
            for position in heapq.nlargest(k, allowed, key=shared.__getitem__)
        ]


def _pieces(text: str) -> Iterator[tuple[Span, set[str]]]:
    start = end = -1
    words: set[str] = set()
    for unit in read_structure(text).units():
        if start >= 0 and unit.span[1] - start > CONTEXT_CHUNK_CHARS:
            yield (start, end), words
            start, words = -1, set()
        start, end = unit.span[0] if start < 0 else start, unit.span[1]
        words |= unit.terms
    if start >= 0:
        yield (start, end), words

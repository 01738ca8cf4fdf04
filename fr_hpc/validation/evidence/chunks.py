"""What a search finds, and the search of the contexts that came with a text."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from fr_hpc.errors import SettingsError
from fr_hpc.text.blocks import Span
from fr_hpc.text.terms import terms
from fr_hpc.text.units import read_structure
from fr_hpc.validation.results import Scope
from fr_hpc.validation.subject import Subject

CONTEXT_CHUNK_CHARS = 1000
MOST_HOLDERS = 100  # A word that more chunks have counts, but only picks them along with others.

Context = str | Mapping[str, Any]


class Chunk(NamedTuple):
    database_name: str
    document_id: str
    score: float
    span: Span
    document: str  # its whole text
    title: str = ""
    scope: Scope = "all"
    subject: Subject = Subject()  # of the claim that it was found for
    elsewhere: frozenset[Span] = frozenset()  # its document's units that are about another subject
    has_document: bool = True  # False where `document` is only the chunk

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
        self._holders: defaultdict[str, dict[int, None]] = defaultdict(dict)  # ordered sets
        self._of: defaultdict[str, list[int]] = defaultdict(list)  # by id
        for number, context in enumerate(contexts, 1):
            fields = context if isinstance(context, Mapping) else {"text": context}
            if not isinstance(text := fields.get("text"), str):
                problem = f'Context {number} must be a string, or a dict with a string "text".'
                raise SettingsError(problem)
            name = str(fields.get("id", f"context-{number}"))
            title = self.titles[name] = str(fields.get("title") or "")
            for span, words in _pieces(text):
                for term in words.union(terms(title)):
                    self._holders[term][len(self.chunks)] = None
                self._of[name].append(len(self.chunks))
                self.chunks.append(Chunk("contexts", name, 0.0, span, text, title, "contexts"))

    def find(self, text: str, k: int, only: str | None = None) -> list[Chunk]:
        """The best `k` chunks, of all contexts or of one. Rare words count for more."""
        holders = [self._holders.get(term, {}) for term in dict.fromkeys(terms(text))]
        weights = [math.log(2 + len(self.chunks) / max(len(own), 1)) for own in holders]
        shared = dict.fromkeys(self._likely(holders, k) if only is None else self._of[only], 0.0)
        for own, weight in zip(holders, weights, strict=True):
            for position in own.keys() & shared.keys():
                shared[position] += weight
        total = sum(weights) or 1
        return [
            self.chunks[position]._replace(score=min(shared[position] / total, 1.0))
            for position in heapq.nlargest(k, shared, key=shared.__getitem__)
        ]

    def _likely(self, holders: list[dict[int, None]], k: int) -> Iterable[int]:
        """Scoring every chunk for every claim would take quadratic time."""
        if len(self.chunks) <= max(k, MOST_HOLDERS):
            return range(len(self.chunks))
        present = sorted(filter(None, holders), key=len)
        with_most = set(present[0] if present else ())
        for own in present[1:]:
            with_most = own.keys() & with_most or with_most
        firsts = (position for own in present for position in islice(own, MOST_HOLDERS))
        return sorted({*range(k), *with_most, *firsts})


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

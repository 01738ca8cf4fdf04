"""Where one text's evidence is looked for: its contexts, its sources, then every document."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from fr_hpc.errors import CheckError
from fr_hpc.store.search import Query
from fr_hpc.text.fields import is_record
from fr_hpc.text.terms import term_set
from fr_hpc.text.units import read_structure
from fr_hpc.validation.evidence.chunks import Chunk, Context, Contexts
from fr_hpc.validation.evidence.cited import CitedSources
from fr_hpc.validation.evidence.search import Search
from fr_hpc.validation.results import Scope
from fr_hpc.validation.settings import CheckSettings

# About 2,000 English tokens, which leaves room in the smallest usual context.
SHORT_CHARS = 8000
FEW_SOURCES = 10  # More are not fetched only to find that they are too long.


class Places:
    def __init__(
        self,
        search: Search,
        sources: list[Any],
        contexts: list[Context],
        settings: CheckSettings,
        wording: str,
    ) -> None:
        """`wording` is the text and its question."""
        self._search, self._top_k = search, settings.top_k
        self._wording = wording
        self._contexts = Contexts(contexts)
        self._sources = tuple(dict.fromkeys(map(str, sources)))
        self.citable = CitedSources(self._contexts.titles, self._sources, search.holds)
        self.scopes: list[Scope] = ["contexts"] if self._contexts.chunks else []
        if search.databases and sources:
            self.scopes.append("sources")
        if search.databases and not (settings.stay_within_sources and (sources or contexts)):
            self.scopes.append("all")
        if not self.scopes:
            raise CheckError("There is nothing to check against: give a database, or contexts.")

    async def find(self, scope: Scope, claims: Sequence[str]) -> list[list[Chunk]]:
        """For each claim, the best chunks of each database, best first."""
        if scope == "contexts":
            return [self._contexts.find(claim, self._top_k) for claim in claims]
        within = self._sources if scope == "sources" else None
        found = await self._search.batcher.run([Query(claim, within) for claim in claims])
        if scope != "all" or len(self.scopes) == 1:
            return found
        # "It has a patio" is about the text's own record, whatever another record says.
        return [[chunk for chunk in each if not self._is_of_another(chunk)] for each in found]

    def whole(self, scope: Scope) -> list[Chunk]:
        """All of the text's contexts or sources, if they are short."""
        chunks = self._contexts.chunks if scope == "contexts" else []
        if scope == "sources" and len(self._sources) <= FEW_SOURCES:
            chunks = self._search.whole(self._sources)
        return chunks if sum(len(chunk.content) for chunk in chunks) <= SHORT_CHARS else []

    def _is_of_another(self, chunk: Chunk) -> bool:
        """Whether the chunk is of JSON records that have names, none of them in the text."""
        if not is_record(chunk.document):
            return False
        structure = read_structure(chunk.document)
        blocks = (structure.blocks[at] for at in structure.blocks_within(*chunk.span))
        labels = {label.text for block in blocks for label in block.context if label.is_heading}
        names = [words for label in labels if (words := term_set(label))]
        return bool(names) and all(2 * len(name & self._terms) <= len(name) for name in names)

    @cached_property
    def _terms(self) -> frozenset[str]:
        return term_set(self._wording)

    async def find_in(self, source: str, claim: str) -> list[Chunk]:
        """The best chunks of one context or document."""
        if source in self._contexts.titles:
            return self._contexts.find(claim, self._top_k, only=source)
        return (await self._search.batcher.run([Query(claim, (source,))]))[0]

    def unknown(self) -> list[str]:
        """The sources that no database holds. Only our stores can tell."""
        return [s for s in self._sources if self._search.is_all_ours and not self._search.holds(s)]

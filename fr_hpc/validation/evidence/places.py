"""Where one text's evidence is looked for: its contexts, its sources, then every document."""

from collections.abc import Sequence
from typing import Any

from fr_hpc.errors import CheckError
from fr_hpc.validation.evidence.chunks import Chunk, Context, Contexts
from fr_hpc.validation.evidence.cited import CitedSources
from fr_hpc.validation.evidence.search import Query, Search
from fr_hpc.validation.results import Scope
from fr_hpc.validation.settings import CheckSettings


class Places:
    def __init__(
        self, search: Search, sources: list[Any], contexts: list[Context], settings: CheckSettings
    ) -> None:
        self._search, self._top_k = search, settings.top_k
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
        return await self._search.batcher.run([Query(claim, within) for claim in claims])

    async def find_in(self, source: str, claim: str) -> list[Chunk]:
        """The best chunks of one context or document."""
        if source in self._contexts.titles:
            return self._contexts.find(claim, self._top_k, only=source)
        return (await self._search.batcher.run([Query(claim, (source,))]))[0]

    def unknown(self) -> list[str]:
        """The sources that no database holds. Only our stores can tell."""
        return [s for s in self._sources if self._search.is_all_ours and not self._search.holds(s)]

"""Which of a text's contexts and documents its citation markers name."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

_NUMBERED = re.compile(r"(?:[a-z][a-z _:#-]*)?(\d{1,3})", re.IGNORECASE)
_KIND = re.compile(r"\d|.*\b(?:doc|source|ref|context|passage|chunk|cit)", re.IGNORECASE)
_PLACE = re.compile(r"#.*|[,:]? \(?(?:pp?\.|pages?|sections?|§|lines?) ?\d.*", re.IGNORECASE)


class CitedSources:
    """`contexts` are ids with their titles, in order. `holds` tells a stored document's id."""

    def __init__(
        self, contexts: Mapping[str, str], sources: Sequence[str], holds: Callable[[str], bool]
    ) -> None:
        self._contexts, self._sources, self._holds = contexts, sources, holds
        self._by_name: dict[str, str] = {}

    def named(self, name: str) -> str | None:
        """The id of the source of this id, title or file name."""
        if not self._by_name:
            for source, title in [*((s, "") for s in self._sources), *self._contexts.items()]:
                path = PurePosixPath(source)
                aliases = filter(None, (path.stem, path.name, title, source))
                self._by_name |= {alias.casefold(): source for alias in aliases}
        bare = _PLACE.sub("", unquote(name)).strip()
        for each in (name, bare, PurePosixPath(bare).name):
            if each.casefold() in self._by_name:
                return self._by_name[each.casefold()]
        # A large store may well have a document called "1" that the answer never saw.
        return bare if bare and not bare.isdigit() and self._holds(bare) else None

    def resolve(self, name: str, listed: Mapping[str, str], first: int) -> str | None:
        """As `named`, or else by number: in the answer's own list, or among the contexts.

        `first` is the number of the first context. A number past the last stands for itself, since
        no source supports what cites it.
        """
        if name in listed:
            parts = [listed[name], *re.split(r"[\[\]()\"“”,]| [-–—] ", listed[name])]
            if source := next(filter(None, (self.named(p.strip()) for p in parts)), None):
                return source
        if source := self.named(name):
            return source
        if not (numbered := _KIND.match(name) and _NUMBERED.fullmatch(name)) or name in listed:
            return None
        if source := self.named(numbered[1]):
            return source
        ids, at = list(self._contexts), int(numbered[1]) - first
        if 0 <= at < len(ids):
            return ids[at]
        # A lone context may hold several numbered passages.
        return numbered[1] if len(ids) > 1 else None

"""Which of a text's contexts and documents its citation markers name."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

_KINDS = ("doc", "source", "ref", "context", "passage", "chunk", "cit")
_SEPARATORS = (*'[]()"“”,', " - ", " – ", " — ")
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
            entry = listed[name]
            for separator in _SEPARATORS:
                entry = entry.replace(separator, "\n")
            parts = [listed[name], *entry.split("\n")]
            if source := next(filter(None, (self.named(p.strip()) for p in parts)), None):
                return source
        if source := self.named(name):
            return source
        if not (number := _number(name)) or name in listed:
            return None
        if source := self.named(number):
            return source
        ids, at = list(self._contexts), int(number) - first
        if 0 <= at < len(ids):
            return ids[at]
        # A lone context may hold several numbered passages.
        return number if len(ids) > 1 else None


def _number(name: str) -> str:
    """That of "2", "doc2" or "see passage 2"."""
    kind = name.rstrip("0123456789")
    is_of_a_source = not kind or any(word.startswith(_KINDS) for word in kind.lower().split())
    is_plain = not any(map(str.isdigit, kind)) and len(name) - len(kind) <= 3
    return name[len(kind) :] if is_of_a_source and is_plain else ""

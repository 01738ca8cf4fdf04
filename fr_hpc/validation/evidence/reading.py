"""Choose the units that an embedded judge reads of the documents found for a claim."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby, islice
from operator import add, attrgetter

from fr_hpc.text import english
from fr_hpc.text.blocks import Span
from fr_hpc.text.fields import is_record
from fr_hpc.text.number_words import UNITS
from fr_hpc.text.quantities import quantities
from fr_hpc.text.sums import worked_out
from fr_hpc.text.terms import term_set, terms
from fr_hpc.text.units import Unit, say
from fr_hpc.validation.evidence.chunks import Chunk, by_document
from fr_hpc.validation.evidence.passages import FoundUnit, Passage, headings_of, titled
from fr_hpc.validation.evidence.stretches import stretches

# A close passage has this many sentences, or more units where they are short, as fields are.
CLOSE_UNITS, MOST_CLOSE_UNITS, CLOSE_CHARS = 3, 6, 450
MOST_COVERING_UNITS = 12  # of a wide passage
HOME_BONUS = 1.5  # for a unit in the same section as the best one
SUBJECT_WEIGHT = 0.5  # of a word of the subject, against one of the claim

_MEASURES = term_set(
    " ".join(name for name, (kind, _) in UNITS.items() if kind in ("time", "data"))
)


class Reading:
    """The units that a claim's chunks offer, weighed by its words. Chunks come best first."""

    def __init__(self, claim: str, chunks: Sequence[Chunk]) -> None:
        self.claim, self.chunks = claim, chunks
        self.units: list[Unit] = []
        self._hits: list[Chunk] = []  # for each unit, the best of its document
        self._sizes: list[int] = []
        self._needs: list[range] = []
        for own in by_document(chunks):
            for hit, stretch in stretches(own):
                stretch = stretch.without(hit.elsewhere)
                self.units += stretch.units
                self._hits += [hit] * len(stretch.units)
                self._sizes += stretch.sizes
                self._needs += stretch.needs
        self.subject = chunks[0].subject
        wanted = term_set(claim)
        self._shared = [wanted & unit.terms for unit in self.units]
        if self.subject.question and not _MEASURES.isdisjoint(wanted):
            self._share_respelled_numbers()
        holders = Counter(chain.from_iterable(self._shared))
        self._weight = {t: math.log(2 + len(self.units) / n) for t, n in holders.items()}
        self.share_missing = 1 - len(holders) / max(len(wanted), 1)

    def _share_respelled_numbers(self) -> None:
        """A unit that says "7 days" holds the words of a reply's "one week"."""
        for amount in (each for each in quantities(self.claim) if each.kind in ("time", "data")):
            written = term_set(self.claim[slice(*amount.span)])
            if not any(written <= shared for shared in self._shared):
                for n, unit in enumerate(self.units):
                    if not _MEASURES.isdisjoint(unit.terms) and any(
                        each.kind and amount.agrees_with(each) for each in quantities(unit.text)
                    ):
                        self._shared[n] |= written

    @cached_property
    def _worths(self) -> list[float]:
        worths = {shared: self._worth(shared) for shared in set(self._shared)}
        return list(map(worths.__getitem__, self._shared))

    @cached_property
    def _nearness(self) -> list[float]:
        """What each unit is worth for having the words of the claim's subject."""
        wanted = term_set(self.subject.steering) - term_set(self.claim)
        if not wanted:
            return [0.0] * len(self.units)
        shared = [wanted & unit.terms for unit in self.units]
        holders = Counter(chain.from_iterable(shared))
        weight = {t: SUBJECT_WEIGHT * math.log(len(shared) / n) for t, n in holders.items()}
        return [math.fsum(map(weight.__getitem__, each)) for each in shared]

    @cached_property
    def _covering(self) -> list[int]:
        return list(islice(self._cover(), MOST_COVERING_UNITS))

    @cached_property
    def _key(self) -> list[int]:
        # A unit from another section, for the sake of one word, misleads more than it helps.
        home = [headings_of(self.units[n]) for n in self._covering[:1]]
        key = [
            n
            for n in self._covering
            if len(self._shared[n]) > 1 or headings_of(self.units[n]) in home
        ][:MOST_CLOSE_UNITS]
        while len(key) > CLOSE_UNITS and self._chars(key) > CLOSE_CHARS:
            key.pop()
        return key + self._referred_to(key)

    def _referred_to(self, key: list[int]) -> list[int]:
        """For "You can use those", the unit of the same section on what the question names."""
        if not (key and self.subject.is_needed and english.points_back(self.claim)):
            return []
        wanted = term_set(self.subject.question).difference(
            *(term_set(self.units[n].text) for n in key)
        )
        home = headings_of(self.units[key[0]])
        shared = {
            n: len(wanted & term_set(unit.text))
            for n, unit in enumerate(self.units)
            if home and headings_of(unit) == home
        }
        best = max(shared, key=shared.__getitem__, default=0)
        return [best] if shared.get(best) else []

    def close(self) -> Passage:
        """The few units that together say most of the claim; where none does, the best hit."""
        return self._passage(self._key or self._within(self.chunks[0], CLOSE_CHARS))

    def wide(self, most_chars: int) -> Passage:
        """Those units, their neighbours, others with the claim's words, and the opening."""
        worths = list(map(add, self._worths, self._nearness))
        likely = sorted(range(len(self.units)), key=worths.__getitem__, reverse=True)
        near = [n + step for step in (1, -1) for n in self._key]
        hit = self._within(self.chunks[0], most_chars)
        chosen = self._with_antecedents(self._key)
        left = most_chars - self._chars(chosen)
        wanted = [*self._covering, *likely[:3], *near, 0, *likely[:8], *hit, *likely]
        if self.subject.steering and sum(self._sizes) > most_chars:
            # What surrounds the subject's own section is more likely to mislead than to explain.
            homes = [headings_of(self.units[n]) for n in [*self._key, *likely[:2]]]
            wanted = [
                n
                for n in wanted
                if 0 <= n < len(self.units) and headings_of(self.units[n]) in homes
            ]
        for n in dict.fromkeys(wanted):
            if n in chosen or not 0 <= n < len(self.units) or self._sizes[n] >= left:
                continue
            # Other rows of a table add nothing to a row but numbers to mistake for its own.
            if self.units[n].kind == "row" and n not in self._covering:
                continue
            added = [n + step for step in self._needs[n] if n + step not in chosen]
            if (size := self._chars(added) + len(added)) <= left:
                chosen.update(added)
                left -= size
        return self._passage(chosen or hit)

    def rivals(self) -> list[Passage]:
        """Each part of the close passage alone, where it spans sections, rows or items.

        Read together, such parts can lend each other a name or a number.
        """
        if not set(self._key) <= set(self._covering):
            return []  # Without the unit that its pronoun refers to, a part would say too little.
        parts: dict[object, list[int]] = {}
        for n in self._key:
            chunk, unit = self._hits[n], self.units[n]
            is_in_record = is_record(chunk.document)
            above = [label.span for label in unit.context if label.is_heading or not is_in_record]
            own = (
                unit.span
                if unit.kind in ("row", "code") or (unit.kind == "item" and len(unit.text) < 100)
                else None
            )
            if unit.kind != "heading":
                parts.setdefault((chunk.document_id, *above, own), []).append(n)
        return [self._passage(each) for each in parts.values()] if 1 < len(parts) <= 3 else []

    def singles(self, read: Sequence[Span]) -> list[Passage]:
        """Each unit within `read` that has some of the claim's words, alone. The best are first."""
        likely = sorted(range(len(self.units)), key=self._worths.__getitem__, reverse=True)
        units = {n: self.units[n] for n in [*self._key, *likely[:MOST_COVERING_UNITS]]}
        return [
            self._passage([n])._replace(key_lines=[FoundUnit(self._hits[n], unit)])
            for n, unit in units.items()
            if unit.kind != "heading" and (self._shared[n] or n in self._key)
            if any(start < unit.span[1] and unit.span[0] < end for start, end in read)
        ]

    def stands_apart_from(self, passage: Passage) -> bool:
        """Whether the claim's best unit is in one section, and the passage in its neighbours."""
        home = headings_of(self.units[self._key[0]]) if self._key else []
        found = (self._shared[n] for n in self._key if headings_of(self.units[n]) == home)
        if not (home and passage.key_lines) or len(frozenset[str]().union(*found)) <= 2:
            return False
        theirs = (headings_of(line.unit) for line in passage.key_lines)
        return all(
            len(each) == len(home) and each[:-1] == home[:-1] and each != home for each in theirs
        )

    def may_dispute(self) -> bool:
        """Whether one unit has most of the claim's words, as another version of a policy would."""
        words = {term for term in terms(self.claim) if not term.isdigit()}
        most = max((len(shared & words) for shared in self._shared), default=0)
        return most >= max(2, 0.7 * len(words))

    def _worth(self, words: Iterable[str]) -> float:
        return math.fsum(map(self._weight.__getitem__, words))

    def _chars(self, numbers: Iterable[int]) -> int:
        return sum(map(self._sizes.__getitem__, numbers))

    def _cover(self) -> Iterator[int]:
        """The unit with most of the claim's words, then those that add most of the rest."""
        missing, home = set(self._weight), list[Span]()
        new_worths = {n: worth for n, worth in enumerate(self._worths) if worth}
        steady = {n: 0.25 * worth + self._nearness[n] for n, worth in new_worths.items()}

        def gain(n: int) -> tuple[float, bool]:
            unit = self.units[n]
            bonus = HOME_BONUS if home and headings_of(unit) == home else 1
            return (new_worths[n] + steady[n]) * bonus, unit.kind != "heading"

        while new_worths:
            yield (best := max(new_worths, key=gain))
            covered = missing & self._shared[best]
            missing -= covered
            home = home or headings_of(self.units[best])
            for n in [n for n in new_worths if not covered.isdisjoint(self._shared[n])]:
                if new := missing & self._shared[n]:
                    new_worths[n] = self._worth(new)
                else:
                    del new_worths[n]

    def _within(self, hit: Chunk, most_chars: int) -> list[int]:
        start, end = hit.start, min(hit.span[1], hit.start + most_chars)
        return [
            n
            for n, (chunk, unit) in enumerate(zip(self._hits, self.units, strict=True))
            if chunk is hit and unit.span[1] > start and unit.span[0] < end
        ]

    def _with_antecedents(self, numbers: Iterable[int]) -> set[int]:
        return {n + step for n in numbers for step in self._needs[n]}

    def _passage(self, numbers: Iterable[int]) -> Passage:
        lines = {
            n: FoundUnit(self._hits[n], self.units[n])
            for n in sorted(self._with_antecedents(numbers))
        }
        parts = groupby(lines.values(), key=attrgetter("chunk"))
        text = "\n".join([titled(chunk, say([unit for _, unit in own])) for chunk, own in parts])
        workings = worked_out(self.claim, text, self.subject.given)
        if (given := self.subject.given_for(self.claim)) or workings:
            text = "\n".join(filter(None, [text, given, *(each.sentence for each in workings)]))
        key_lines = [lines[n] for n in self._key if n in lines]
        return Passage(self.claim, text, list(lines.values()), key_lines)

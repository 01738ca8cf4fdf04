"""An answer's units, sorted into those that state something and those that are left out."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from string import ascii_letters
from typing import NamedTuple

from fr_hpc.text import english
from fr_hpc.text.english import first_word, verb_at, word_set, words
from fr_hpc.text.units import Structure, Unit
from fr_hpc.validation.claims.markers import cited_names, listed_source, without_markers
from fr_hpc.validation.claims.talk import (
    QUESTION_MARKS,
    YES_OR_NO,
    fact_in,
    has_an_amount,
    statement,
)
from fr_hpc.validation.claims.thinking import thinking, without_thinking
from fr_hpc.validation.results import Unchecked
from fr_hpc.validation.roles import Claim

ANNOUNCING = word_set("here follow follows following below steps summary answer overview breakdown")

_ASIDES = ("thinking", "small talk", "question", "list of sources")
_SOURCES = word_set("source sources reference references citation citations bibliography works")
_SOURCES_LABEL = _SOURCES | {"used", "consulted", "cited"}
_BIBLIOGRAPHIC = re.compile(r"\(\d{4}[a-z]?\)|\bet al\b|\bdoi\b|\bpp?\. ?\d")


class Statement(NamedTuple):
    unit: Unit
    words: str  # without markers, and without the talk around them


class Answer:
    """`is_source` tells whether a name in brackets is that of a source."""

    def __init__(self, text: str, is_source: Callable[[str], object] = lambda name: False) -> None:
        self.text = text
        self.statements: list[Statement] = []
        self.sentences: list[Statement] = []  # also the talk and the questions, all in full
        self.listed_sources: dict[str, str] = {}
        self._left_out = [(span, "thinking") for span in thinking(text)]
        self.structure = Structure(without_thinking(text))
        self._left_out += [(b.span, "code") for b in self.structure.blocks if b.kind == "code"]
        units = self.structure.units()
        labels = {label.span for unit in units for label in unit.context}
        for unit in (unit for unit in units if unit.kind != "code"):
            written = text[slice(*unit.span)]
            whole = without_markers(unit.text, written, is_source)
            said, reason = self._sort(unit, whole, unit.span in labels)
            if reason:
                self._left_out.append((unit.span, reason))
            else:
                self.statements.append(Statement(unit, said))
            if reason in ("", "small talk", "question") and words(whole):
                self.sentences.append(Statement(unit, whole))
            if reason == "list of sources" and (entry := listed_source(written)):
                self.listed_sources[entry[0]] = entry[1]
        if not self.statements:
            self._take_sources_as_the_answer(units)
        # "**Bergen**" with only small talk under it is the answer, and no heading.
        reasons = [reason for _, reason in self._left_out if reason not in _ASIDES]
        if not self.statements and reasons == ["heading"]:
            title = next(unit for unit in units if unit.kind == "heading")
            if text[title.span[0]] != "#" and ANNOUNCING.isdisjoint(words(title.text)):
                self.statements.append(Statement(title, title.text))
                self.sentences.insert(0, self.statements[0])

    @cached_property
    def counts_from_zero(self) -> bool:
        """Whether a marker such as [0] or [doc0] shows how the answer numbers its sources."""
        written = (self.text[slice(*unit.span)] for unit, _ in self.sentences)
        names = (name for each in written if "0" in each for name in cited_names(each))
        return any(name.lstrip(ascii_letters + " _") == "0" for name in names)

    def unchecked(self, claims: Sequence[Claim]) -> list[Unchecked]:
        """Every part that no claim stands on, whoever found the claims."""
        claimed = bytearray(len(self.text))
        for start, end in {claim.span for claim in claims if claim.span}:
            claimed[start:end] = b"\1" * (end - start)
        parts = self._left_out + [(unit.span, "no claim found") for unit, _ in self.statements]
        return [
            Unchecked(span, self.text[slice(*span)], reason)
            for span, reason in sorted(dict(parts).items())
            if claimed.find(1, *span) < 0
        ]

    def _take_sources_as_the_answer(self, units: list[Unit]) -> None:
        """With nothing to cite them for, "Sources: coal, wind" are those of something else."""
        listed = {span for span, reason in self._left_out if reason == "list of sources"}
        for unit in (unit for unit in units if unit.span in listed):
            is_a_reference = "." in unit.text.rstrip(".") or "[" in self.text[slice(*unit.span)]
            if not (is_a_reference or _names_the_sources(unit.text)):
                self.statements.append(Statement(unit, unit.text))
                self.sentences.append(self.statements[-1])

    def _sort(self, unit: Unit, whole: str, has_parts: bool) -> tuple[str, str]:
        """What a unit states, or else why it is left out."""
        if self._lists_a_source(unit, whole):
            return "", "list of sources"
        if not words(whole):
            return "", "small talk"
        if whole.endswith(QUESTION_MARKS):
            fact = "" if has_parts else fact_in(whole)
            return fact, "" if fact else "question"
        said = whole if unit.kind in ("row", "field") else statement(whole)
        is_lead_in = whole.endswith((":", "：")) or (has_parts and not whole.endswith("."))
        is_announcing = has_parts and words(whole)[:2] in (("here", "is"), ("here", "are"))
        if is_announcing or (is_lead_in and not reads_as_statement(said)):
            return "", "heading" if unit.kind == "heading" else "lead-in"
        return said, "" if said else "small talk"

    def _lists_a_source(self, unit: Unit, said: str) -> bool:
        """A heading such as "Sources" is no licence: a sentence under it is still checked."""
        label, _, rest = unit.text[:200].partition(":")
        if _names_the_sources(label) and not rest:
            return True
        is_listed = unit.context and _names_the_sources(unit.context[-1].text)
        is_entry = unit.text.startswith("[") and listed_source(unit.text) and said[-1:] != "."
        if not (is_listed or is_entry or _names_the_sources(label)):
            return False
        if has_an_amount(said) or not english.AUXILIARIES.isdisjoint(set(words(said)) - {"may"}):
            return False
        start, end = self.structure.blocks[self.structure.blocks_within(*unit.span)[0]].span
        entry = self.text[max(start, unit.span[0] - 300) : min(end, unit.span[1] + 300)]
        without_files = " ".join(word for word in said.split() if "." not in word.rstrip("."))
        is_a_sentence = verb_at(without_files) is not None or (
            said.endswith(".") and _is_running_text(said)
        )
        return not is_a_sentence or bool(_BIBLIOGRAPHIC.search(entry))


def read_answer(text: str, is_source: Callable[[str], object] = lambda name: False) -> Answer:
    return Answer(text, is_source) if "[" in text else _without_names(text)


# An extractor reads the answer again, right after the pipeline has.
_without_names = lru_cache(maxsize=8)(Answer)


def reads_as_statement(label: str) -> bool:
    """Whether a heading or a lead-in says something of its own."""
    label = label.rstrip(":： ")
    has_a_value = any(map(str.isdigit, label.partition(": ")[2]))
    if label.endswith((".", "。", "!")) or YES_OR_NO.match(label) or has_a_value:
        return True
    said, at = words(label), verb_at(label)
    if at is None or len(said) <= 3 or not ANNOUNCING.isdisjoint(said):
        return False
    has_a_fact = (at and said[at] in english.AUXILIARIES) or any(w.isdigit() for w in said[at:])
    is_open = said[-1] in english.FUNCTION_WORDS or said[-1].endswith("ed") or "includ" in said[-1]
    is_indirect = first_word(label) in english.QUESTION_WORDS | {"if"}
    return bool(has_a_fact) and not is_open and not is_indirect and said[-1] != "be"


def _names_the_sources(label: str) -> bool:
    said = words(label[:40])
    return bool(said) and said[0] in _SOURCES and _SOURCES_LABEL.issuperset(said)


def _is_running_text(said: str) -> bool:
    """Titles and authors have capitals, and file names have dots."""
    rest = said.rstrip(".").split()[1:]
    return len(rest) > 1 and 3 * sum(w.isalpha() and w.islower() for w in rest) > 2 * len(rest)

"""An answer's units, sorted into those that state something and those that are left out."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from fr_hpc.text.lines import UNFINISHED
from fr_hpc.text.units import Structure, Unit
from fr_hpc.validation.claims.markers import listed_source, without_markers
from fr_hpc.validation.claims.pronouns import AUXILIARY
from fr_hpc.validation.claims.talk import statement
from fr_hpc.validation.claims.thinking import thinking, without_thinking
from fr_hpc.validation.results import Unchecked
from fr_hpc.validation.roles import Claim

ANNOUNCING = re.compile(
    r"\b(?:here|follow(?:s|ing)?|below|steps|summary|answer|overview|breakdown)\b", re.IGNORECASE
)
YES_OR_NO = re.compile(r"(yes|no)\b(?=\W*$|[,;:.!]| ?[—–-] )", re.IGNORECASE)

_ASIDES = ("thinking", "small talk", "question", "list of sources")
_SOURCES = r"(?:sources?(?: used| consulted)?|references?|citations?|bibliography|works cited)"
_SOURCES_LABEL = re.compile(rf"{_SOURCES}:?", re.IGNORECASE)
_SOURCES_LINE = re.compile(rf"{_SOURCES}: ", re.IGNORECASE)
_SOURCE_ENTRY = re.compile(r"\[\^?\d{1,3}\]:? \S")


class Answer:
    """`is_source` tells whether a name in brackets is that of a source."""

    def __init__(self, text: str, is_source: Callable[[str], object] = lambda name: False) -> None:
        self.text = text
        self.statements: list[tuple[Unit, str]] = []  # each with the words that it states
        self.counts_from_zero = bool(re.search(r"\[(?<!\w.)(?:[a-z]+[ _]?)?0\]", text))
        self.listed_sources: dict[str, str] = {}
        self._left_out = [(span, "thinking") for span in thinking(text)]
        self.structure = Structure(without_thinking(text))
        self._left_out += [(b.span, "code") for b in self.structure.blocks if b.kind == "code"]
        units = self.structure.units()
        labels = {label.span for unit in units for label in unit.context}
        for unit in (unit for unit in units if unit.kind != "code"):
            written = text[slice(*unit.span)]
            words = statement(without_markers(unit.text, written, is_source))
            if reason := _why_left_out(unit, words, unit.span in labels):
                self._left_out.append((unit.span, reason))
            else:
                self.statements.append((unit, words))
            if reason == "list of sources" and (entry := listed_source(written)):
                self.listed_sources[entry[0]] = entry[1]
        # "**Bergen**" with only small talk under it is the answer, and no heading.
        reasons = [reason for _, reason in self._left_out if reason not in _ASIDES]
        if not self.statements and reasons == ["heading"]:
            title = next(unit for unit in units if unit.kind == "heading")
            if text[title.span[0]] != "#" and not ANNOUNCING.search(title.text):
                self.statements.append((title, title.text))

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


def read_answer(text: str, is_source: Callable[[str], object] = lambda name: False) -> Answer:
    return Answer(text, is_source) if "[" in text else _without_names(text)


# An extractor reads the answer again, right after the pipeline has.
_without_names = lru_cache(maxsize=8)(Answer)


def reads_as_statement(words: str) -> bool:
    """Whether a heading or a lead-in says something of its own."""
    words = words.rstrip(":： ")
    if words.endswith((".", "。", "!")) or YES_OR_NO.match(words) or re.search(r": .*\d", words):
        return True
    has_fact = re.search(rf" {AUXILIARY} | [a-z]+ed .{{0,80}}\d| [a-z]+s \W?\d+ \w", words)
    is_open = UNFINISHED.search(words) or re.search(r"\b(?:includ\w+|not|\w+ed)$", words)
    is_indirect = re.match(r"(?:what|how|why|when|where|who|if)\b", words, re.IGNORECASE)
    is_whole = len(words.split()) > 3 and not is_open and not is_indirect
    return bool(has_fact) and is_whole and not ANNOUNCING.search(words)


def _lists_a_source(unit: Unit, words: str) -> bool:
    if _SOURCES_LABEL.fullmatch(unit.text):
        return True
    is_listed = unit.context and _SOURCES_LABEL.fullmatch(unit.context[-1].text)
    is_entry = _SOURCE_ENTRY.match(unit.text) and not words.endswith(".")
    looks_listed = is_listed or is_entry or _SOURCES_LINE.match(unit.text)
    return bool(looks_listed) and not re.search(f" {AUXILIARY} ", words)


def _why_left_out(unit: Unit, words: str, has_parts: bool) -> str:
    if _lists_a_source(unit, words):
        return "list of sources"
    if not any(map(str.isalnum, words)):
        return "small talk"
    if words.endswith(("?", "？", "؟")):
        return "question"
    is_lead_in = words.endswith((":", "：")) or (has_parts and not words.endswith("."))
    if unit.kind == "heading" and has_parts and not reads_as_statement(words):
        return "heading"
    if is_lead_in and not reads_as_statement(words):
        return "lead-in"
    if (
        has_parts
        and ANNOUNCING.search(words)
        and re.match(r"(?:here|the following)\b", words, re.I)
    ):
        return "lead-in"
    return ""

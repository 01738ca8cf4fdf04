"""A text cut into the units that are claimed, searched, judged and quoted."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from fr_hpc.text.blocks import Block, Kind, Label, Span
from fr_hpc.text.fields import is_record
from fr_hpc.text.lines import FINISHED, LONGEST_REPEATED, indented_lines
from fr_hpc.text.markup import one_line, plain
from fr_hpc.text.outline import read_blocks
from fr_hpc.text.sentences import parts, sentence_spans
from fr_hpc.text.struck import without_struck
from fr_hpc.text.terms import term_set

_PLAIN_PROSE = re.compile(r"[A-Z][a-z ](?:[^\W_]|[-,.'’()%£€]| (?! ))*\.")


class Unit(NamedTuple):
    """A sentence, a table's row, some fields of a record, or a line of code."""

    span: Span
    text: str  # its words without markup; a row's and a field's come with their names
    kind: Kind
    context: tuple[Label, ...]  # what stands above it, outermost first
    terms: frozenset[str]  # of its text and its context


class Structure:
    """A long document is cut into units only where it is read."""

    def __init__(self, text: str) -> None:
        self.text = without_struck(text)
        self.blocks = read_blocks(self.text)
        self._units: dict[int, list[Unit]] = {}

    def units(self, start: int = 0, end: int | None = None) -> list[Unit]:
        """Those that overlap the span, in order."""
        end = len(self.text) if end is None else end
        found: list[Unit] = []
        for at in self.blocks_within(start, end):
            if at not in self._units:
                self._units[at] = list(_cut(self.text, self.blocks[at]))
            units = self._units[at]
            first, last = self.blocks[at].span
            is_whole = start <= first and last <= end
            found += units if is_whole else [units[n] for n in _overlapping(units, start, end)]
        return found

    def searched(self, start: int, end: int) -> str:
        """The words by which a chunk is found. A record's are its fields, as a judge reads them."""
        return say(self.units(start, end)) if is_record(self.text) else self.text[start:end]

    def above(self, at: int) -> str:
        """The headings, lead-ins and table header that a chunk which starts here would lose."""
        context = [
            label for n in self.blocks_within(at, at + 1) for label in self.blocks[n].context
        ]
        lost = [label for label in context if label.span[1] <= at]
        return "\n".join(label.text or self.text[slice(*label.span)][:500] for label in lost)

    def blocks_within(self, start: int, end: int) -> range:
        return _overlapping(self.blocks, start, end)


@lru_cache(maxsize=512)
def read_structure(document: str) -> Structure:
    """Many claims are checked against the same documents."""
    return Structure(document)


def split_sentences(text: str) -> list[Span]:
    """The spans of the units, widened over the markup between them, so that nothing is lost."""
    return tiled(text, Structure(text).units())


def tiled(text: str, units: list[Unit]) -> list[Span]:
    spans, start = [], 0
    for end in [*(unit.span[1] for unit in units[:-1]), len(text)]:
        if stripped := text[start:end].strip():
            first = text.index(stripped[0], start)
            spans.append((first, first + len(stripped)))
        start = end
    return spans


def say(units: Iterable[Unit]) -> str:
    """Units in their order, each after whatever stands above it and has not just been said."""
    units = list(units)
    labels = {label.span for unit in units for label in unit.context}
    said = []
    before: tuple[str, ...] = ()
    for unit in units:
        if unit.span in labels:
            continue
        stop = "" if unit.text.endswith((".", ",")) or FINISHED.search(unit.text[-200:]) else "."
        if not unit.context:
            said.append(unit.text + stop)
            before = ()
            continue
        above = tuple([label.text.rstrip(":：. ") for label in unit.context if label.text])
        shared = next((n for n, label in enumerate(above) if label not in before), len(above))
        # An item far down its list would lose a heading such as "Not allowed".
        is_item = unit.kind == "item" and above and len(above[-1]) <= LONGEST_REPEATED
        if is_item or above != before:
            shared = max(0, min(shared, len(above) - 1))
        lead = ". ".join(above[shared:])
        said.append(f"{lead}: " * bool(lead) + unit.text + stop)
        before = above
    return " ".join(said)


@lru_cache(maxsize=4096)  # many claims quote the same passages
def as_shown(quotation: str) -> str:
    """A stretch of a document on one line, without its markup."""
    if _PLAIN_PROSE.fullmatch(quotation):  # as most are, and parsing them slows a large report
        return quotation
    units = [unit._replace(context=()) for unit in Structure(quotation).units()]
    said = " ".join(filter(None, [say(units[:-1]), *(unit.text for unit in units[-1:])]))
    return said or one_line(quotation)


def _overlapping(pieces: list[Block] | list[Unit], start: int, end: int) -> range:
    first = bisect_right(pieces, start, key=lambda piece: piece.span[1])
    return range(first, bisect_left(pieces, end, first, key=lambda piece: piece.span[0]))


def _cut(text: str, block: Block) -> Iterator[Unit]:
    def unit(span: Span, words: str, context: tuple[Label, ...]) -> Unit:
        own = term_set(words)
        for label in context:
            own |= term_set(label.text)
        return Unit(span, words, block.kind, context, own)

    if block.kind == "code":
        for line, parents in indented_lines(text, *block.span):
            for span in parts(text, *line) if any(map(str.isalnum, text[slice(*line)])) else ():
                yield unit(span, one_line(text[slice(*span)]), block.context + parents)
    elif block.said is not None:
        said = [block.said[start:end] for start, end in parts(block.said, 0, len(block.said))]
        for span, words in zip(_places(said, text, *block.span), said, strict=False):
            yield unit(span, words, block.context)
    else:
        context = block.context
        for span in sentence_spans(text, *block.span):
            words = plain(text[slice(*span)])
            if any(map(str.isalnum, words)):
                yield unit(span, words, context)
            is_first = span[0] == block.span[0]
            may_be_named = is_first and (block.kind == "item" or text.startswith("**", span[0]))
            # "**Premium**: It costs 55. It has an audit log." The name holds for both sentences.
            if may_be_named and (name := _run_in_heading(words)):
                context += (Label((span[0], text.find(":", *span) + 1), name),)


def _places(said: list[str], text: str, start: int, end: int) -> Iterator[Span]:
    """Where each part of a long row stands: at its first words, or else where it should by size."""
    scale = (end - start) / max(sum(map(len, said)), 1)
    for before, words in pairwise(said):
        due = min(start + max(int(len(before) * scale), 1), end - 1)
        near = max(start + 1, due - 200), min(due + 200, end)
        found = (text.find(words[:30], due, near[1]), text.rfind(words[:30], near[0], due + 30))
        stop = min((at for at in found if 0 <= at < end), key=lambda at: abs(at - due), default=due)
        yield start, max(stop, start + 1)
        start = stop
    yield start, end


def _run_in_heading(words: str) -> str:
    name, colon, _ = words[:52].partition(": ")
    return name if colon and len(name) > 1 and set(name).isdisjoint(":.!?") else ""

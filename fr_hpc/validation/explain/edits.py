"""Small changes to a flagged claim. One that a judge then accepts shows where the fault was."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import combinations, groupby
from typing import NamedTuple

from fr_hpc.text import english
from fr_hpc.text.blocks import Span
from fr_hpc.text.quantities import Quantity, missing, quantities, stated, with_bound
from fr_hpc.text.terms import term_set, terms
from fr_hpc.validation.results import Difference

LONGEST_REPLACEMENT = 3  # in words
MOST_CUT = 0.6  # of a claim's words. Any claim passes once enough of it is gone.

_CLAUSE_OPENERS = english.CONJUNCTIONS | english.word_set("which who where when including as")
_BEFORE_A_VERB = english.AUXILIARIES | english.word_set("be been being still also always")
_LOOSE_ENDS, _BETWEEN = english.FUNCTION_WORDS - english.NEGATIONS, " ,;:(–—-"
_NOT = frozenset({"not"})  # the stem of every negation

# The words that change, each with its replacement or with None, in the claim's order.
Edit = list[Difference]


class Word(NamedTuple):
    span: Span
    text: str  # in lower case
    stems: frozenset[str]  # none for a word such as "the"
    clause: int


def edited(claim: str, edit: Edit) -> str:
    for (start, end), instead in reversed(edit):
        before, after = claim[:start], claim[end:]
        if instead is None:
            before = _without_loose_end(before)
            after = after.lstrip(" ,;") if not before else after
        claim = before + (instead or "") + after
    return claim


def replacements(claim: str, passage: str) -> Iterator[Edit]:
    """The claim with a number, or a few words, of the passage in place of its own."""
    yield from for_numbers(claim, passage)
    yield from _for_negations(claim, passage)
    yield from _for_words(claim, passage)


def for_numbers(claim: str, passage: str) -> Iterator[Edit]:
    own, lacking = stated(claim), missing(claim, passage)
    theirs = [each for each in quantities(passage) if each.is_stated]
    unclaimed = [other for other in theirs if not any(each.agrees_with(other) for each in own)]
    swaps = [swap for each in lacking for swap in _for_number(claim, each, passage, unclaimed)]
    yield from ([swap] for swap in swaps)
    if len(swaps) > 1:
        yield swaps
    for first, second in combinations([each for each in own[:6] if each not in lacking], 2):
        if _is_alike(first, second) and first.number != second.number:
            one, other = (claim[slice(*each.span)] for each in (first, second))
            yield [Difference(first.span, other), Difference(second.span, one)]


def cuts(claim: str, passage: str) -> Iterator[Edit]:
    """The claim without words that the passage lacks: the longest run first, then all of them."""
    said = _words(claim)
    runs = sorted(_lacking_runs(said, term_set(passage)), key=_size, reverse=True)
    choices = [runs[:1], runs, *([run] for run in runs[1:])]
    for chosen in filter(None, choices):
        if sum(map(_size, chosen)) <= MOST_CUT * _size(said):
            yield sorted(Difference(_span(run)) for run in chosen)


def cuts_of_conflict(claim: str, unit: str, passage: str) -> Iterator[Edit]:
    """The claim without the part that speaks of what one `unit` of the passage does."""
    said, known = _words(claim), term_set(unit)
    subject = term_set(english.opening(claim))
    clauses = [list(own) for _, own in groupby(said, key=lambda word: word.clause)]

    def shared(clause: list[Word]) -> int:
        return sum(bool(word.stems & (known - subject)) for word in clause)

    for clause in sorted(clauses, key=shared)[:-3:-1]:
        numbers = [each.span for each in missing(claim, unit) if _within(each.span, _span(clause))]
        runs = _lacking_runs(clause, term_set(passage)) or _lacking_runs(clause, known)
        # What a clause asserts comes last, after what it is about.
        parts = [*numbers, *(_span(part) for run in runs[::-1] for part in (_ending(run), run))]
        if len(clauses) > 1 and _size(clause) <= MOST_CUT * _size(said):
            parts.append(_span(clause[clause[0].text in english.CONJUNCTIONS :] or clause))
        for span in parts:
            if _size([word for word in said if _within(word.span, span)]) <= MOST_CUT * _size(said):
                yield [Difference(span)]


def is_like_for_like(claim: str, edit: Edit) -> bool:
    """Whether each replacement is a number of the same thing, as "80 hours" for "120 hours" is."""
    pairs = [(stated(claim[slice(*span)]), stated(instead or "")) for span, instead in edit]
    return all(own and theirs and _is_alike(own[0], theirs[0]) for own, theirs in pairs)


def lacking_words(claim: str, passage: str) -> Edit:
    return [Difference(_span(run)) for run in _lacking_runs(_words(claim), term_set(passage))]


def _for_number(
    claim: str, own: Quantity, passage: str, others: Sequence[Quantity]
) -> Iterator[Difference]:
    """The passage's number of the same kind, among most of the same words."""
    around = _around(claim, own)

    def likeness(other: Quantity) -> tuple[bool, bool, int]:
        shared = around & _around(passage, other)
        return _is_alike(own, other), own.noun == other.noun, len(shared)

    fitting = [
        other
        for other in others
        if own.is_year == other.is_year and (own.kind == other.kind or own.number == other.number)
    ]
    if other := max(fitting, key=likeness, default=None):
        here, there = own.span, other.span
        if own.number == other.number and own.bound != other.bound and _is_alike(own, other):
            here, there = with_bound(claim, own), with_bound(passage, other)
        yield Difference(here, passage[slice(*there)])


def _is_alike(one: Quantity, other: Quantity) -> bool:
    return (one.kind or one.noun, one.is_year) == (other.kind or other.noun, other.is_year)


def _around(text: str, quantity: Quantity) -> frozenset[str]:
    start, end = quantity.span
    return term_set(text[max(0, start - 40) : end + 40])


def _for_negations(claim: str, passage: str) -> Iterator[Edit]:
    """Where one text denies a word and the other doesn't: "cannot receive" for "can receive"."""
    if not (english.is_negated(claim) or english.is_negated(passage)):
        return
    own, theirs = _phrases(claim), _phrases(passage)
    for stems, here in own.items():
        if (there := theirs.get(stems)) and _is_denied(here) != _is_denied(there):
            yield [Difference(_span(here), passage[slice(*_span(there))])]


def _phrases(text: str) -> dict[frozenset[str], list[Word]]:
    """Each word with the auxiliaries and negations that lead up to it."""
    phrases: dict[frozenset[str], list[Word]] = {}
    lead: list[Word] = []
    for word in _words(text):
        lead = [each for each in lead if each.clause == word.clause] + [word]
        if word.stems - _NOT and word.text not in _BEFORE_A_VERB:
            if word.stems not in phrases or _is_denied(lead):
                phrases[word.stems] = lead
            lead = []
        elif not (word.stems or word.text in _BEFORE_A_VERB or _is_denied(lead)):
            lead = []
    return phrases


def _is_denied(said: Sequence[Word]) -> bool:
    return any(word.stems == _NOT for word in said)


def _for_words(claim: str, passage: str) -> Iterator[Edit]:
    """Where both have the same word beside different ones, as in "higher" and "lower priority"."""
    own, theirs = ([w for w in _words(text) if w.stems - _NOT] for text in (claim, passage))
    claimed, known = term_set(claim), term_set(passage)
    matcher = SequenceMatcher(None, [w.stems for w in own], [w.stems for w in theirs], False)
    for kind, start, end, first, last in matcher.get_opcodes():
        here, there = own[start:end], theirs[first:last]
        if kind != "replace" or len(here) > min(LONGEST_REPLACEMENT, len(own) - 1):
            continue
        # Of a longer stretch, only the words beside the shared ones correspond.
        there = [w for w in there if w.clause == there[0 if start else -1].clause]
        if len(there) > LONGEST_REPLACEMENT:
            there = there[: len(here)] if start else there[-len(here) :]
        if not any(w.stems & known for w in here) and not any(w.stems & claimed for w in there):
            yield [Difference(_span(here), passage[slice(*_span(there))])]


@lru_cache(maxsize=2048)
def _words(text: str) -> tuple[Word, ...]:
    found, clause, end = [], 0, 0
    for match in english.WORD.finditer(text):
        word, span = match[0].lower(), match.span()
        gap, end = text[end : span[0]], span[1]
        clause += word in _CLAUSE_OPENERS or (gap != " " and _is_a_pause(gap))
        found.append(Word(span, word, _stems(word), clause))
    return tuple(found)


def _is_a_pause(gap: str) -> bool:
    return "—" in gap or (" " in gap and not set(gap).isdisjoint(",;:.?!()–"))


@lru_cache(maxsize=50_000)
def _stems(word: str) -> frozenset[str]:
    spelled = english.words(word) or (word,)
    return _NOT if english.is_negated(word) else frozenset(terms(spelled[0]))


def _lacking_runs(said: Sequence[Word], known: frozenset[str]) -> list[Sequence[Word]]:
    """In each clause, from the first word that is not known to the last, over one that is."""
    bounds: list[list[int]] = []
    for at, word in enumerate(said):
        if word.stems - known - _NOT and word.text not in english.FUNCTION_WORDS:
            last = bounds[-1][1] if bounds else 0
            if bounds and said[last].clause == word.clause and _size(said[last + 1 : at]) <= 1:
                bounds[-1][1] = at
            else:
                bounds.append([at, at])
    return [said[first : last + 1] for first, last in bounds]


def _ending(run: Sequence[Word]) -> Sequence[Word]:
    after = [at + 1 for at, word in enumerate(run) if word.text in english.AUXILIARIES]
    return run[after[-1] :] if after else run


def _size(said: Sequence[Word]) -> int:
    return sum(bool(word.stems) for word in said)


def _span(said: Sequence[Word]) -> Span:
    return said[0].span[0], said[-1].span[1]


def _within(inner: Span, outer: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _without_loose_end(text: str) -> str:
    """Without the "for a" or ", and" that led up to what is cut."""
    kept = text.rstrip(_BETWEEN)
    while (parts := kept.rpartition(" "))[2].lower() in _LOOSE_ENDS:
        kept = parts[0].rstrip(_BETWEEN)
    return kept

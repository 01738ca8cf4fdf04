"""A claim's number, worked out from the evidence's numbers in the way that the claim says.

A passage's numbers can be combined into almost anything. So the claim's words choose the operation,
and the operands come from the nearest place that offers any: the claim, the question, the passage.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, permutations, product
from typing import NamedTuple

from fr_hpc.text.english import word_set
from fr_hpc.text.number_words import CARDINALS, PERIODS
from fr_hpc.text.operands import (
    EACH,
    IN_A_YEAR,
    WORD,
    Operand,
    how_many,
    is_alike,
    is_among,
    is_near,
    operands,
    period_of,
    topic_of,
    with_its_noun,
)
from fr_hpc.text.quantities import Quantity, missing, quantities, stated

_TOTAL = "total totals totaling totalling altogether together combined overall sum "
_REST = "left remain remains remaining remainder forfeit forfeited lose lost minus difference "
_GAP = "leaves leaving short more fewer less longer shorter extra excess cheaper save saves"
_SIGNALS = {
    "plus": word_set(_TOTAL + "plus adds adding added brings bringing +"),
    "minus": word_set(_REST + _GAP),
    "times": word_set(_TOTAL + "times multiplied ×"),
    "divided by": word_set("each per apiece average split divided evenly"),
}
_OUTCOMES = word_set("comes makes works equals =")
_LEADS = _OUTCOMES | word_set(_TOTAL + "so thus therefore come making adds leaves leaving")
_COLLECTIVES = word_set("people employee member participant item")
_MOST_READINGS = 4  # with more, a wrong number may well be one of them
_MOST_NUMBERS = 60
_MOST_OWN = 15  # of the claim and the question
_Pool = list[Operand]


class Working(NamedTuple):
    result: Quantity  # the claim's
    operands: tuple[Quantity, ...]  # each with its span in the text that it came from
    sentence: str


class _Reading(NamedTuple):
    size: float
    terms: tuple[Operand, ...]
    wording: str
    closing: str = ""

    @property
    def unit(self) -> float:
        return next((term.quantity.unit for term in self.terms if term.quantity.kind), 1)


def worked_out(claim: str, passage: str, given: str = "") -> list[Working]:
    """How the claim's totals, and its numbers that neither text holds, follow: all, or none."""
    if not _may_calculate(claim, given):
        return []
    # A total's number may stand in the passage by chance.
    totals = [{term.quantity.span} for term in _totals(claim, given)]
    if not totals and all(f" {claim[slice(*each.span)]}" in passage for each in stated(claim)):
        return []
    lacking = {q.span for q in missing(claim, f"{passage}\n\n{given}" if given else passage)}
    tries = [lacking | total for total in totals if not total <= lacking] + [lacking]
    return next(filter(None, (_worked(claim, passage, given, s) for s in tries if s)), [])


def miscalculated(claim: str, passage: str, given: str = "") -> Quantity | None:
    """A result that the claim's own arithmetic gets wrong, and that the passage doesn't give."""
    for result in _totals(claim, given) if _may_calculate(claim, given) else ():
        named = [term for term in operands(claim, "claim") if term != result]
        told = [term for term in operands(given, "given") if not is_among(term, named)]
        result = result._replace(per=result.per or period_of(f"{claim} {given}", named))
        readings = _nearest(result, _signalled(result, claim, given), named, told, [])
        is_right = any(_matches(result, reading, 1) for reading in readings)
        if not readings or is_right or _may_come_to(result, named + told, claim, given):
            continue
        thing = result if result.noun else readings[0].terms[0]
        topic = topic_of(f"{claim} {given}") - {thing.noun}
        same = (t for t in operands(passage, "passage") if result.quantity.agrees_with(t.quantity))
        # Where the user gave an operand, the passage's own figure is that of another case.
        is_own_case = any(is_among(term, named) for term in operands(given, "given"))
        if is_own_case or not any(is_alike(term, thing) and term.words & topic for term in same):
            is_wrong = all(w.result != result.quantity for w in worked_out(claim, passage, given))
            return result.quantity if is_wrong else None
    return None


@lru_cache(maxsize=4096)
def _may_calculate(claim: str, given: str) -> bool:
    """Most claims have no number, or no hint of arithmetic, and are spared the search."""
    if not (numbers := stated(claim)):
        return False
    said = WORD.findall(f"{claim} {given}".lower())
    is_a_rate = any(
        b in PERIODS or (a in EACH and b in IN_A_YEAR) for a, b in pairwise(["", *said])
    )
    has_a_hint = is_a_rate or given or not (_OUTCOMES | _LEADS).isdisjoint(said)
    return bool(has_a_hint or _operations(claim) or any(n.kind == "share" for n in numbers))


def _totals(claim: str, given: str) -> _Pool:
    """The numbers that the claim offers as results: after "so", or before "in all"."""
    text = claim.lower().replace("in all", "total ")
    if _LEADS.isdisjoint(WORD.findall(text)):
        return []
    terms, told = operands(claim, "claim"), operands(given, "given")
    before = (WORD.findall(text[: t.quantity.span[0]].rpartition(", ")[2]) for t in terms)
    after = (word_set(_TOTAL) & {*WORD.findall(text[t.quantity.span[1] :][:12])} for t in terms)
    led = [t for t, b, a in zip(terms, before, after, strict=True) if a or _LEADS & {*b}]
    is_short = len(terms + told) <= _MOST_OWN
    return [term for term in led if is_short and not (term.noun and is_among(term, told))]


def _may_come_to(result: Operand, terms: _Pool, claim: str, given: str) -> bool:
    """Whether any short calculation gives it, since the claim's words may have been misread."""
    wanted, own = result.quantity, [*quantities(claim), *quantities(given)]
    own = [q for q in own if q != wanted and (q.is_stated or q.number > 1)][:_MOST_OWN]
    shares = [q.number / 100 for q in own if q.kind == "share" and q.is_stated]
    numbers = [q.number for q in own] + [n for s in shares[:2] for n in (s, 1 + s, 1 - s)]
    values = {sum(numbers), *numbers}
    for a, b, c in permutations([*numbers, 0], 3):
        for step in (a + b, a - b, a * b, a / (b or 1)):
            values |= {step + c, step - c, step * c, step / (c or 1)}
    scales = {100 if wanted.kind == "share" else 1, *(how_many(t.per, result.per) for t in terms)}
    sizes = {round(v * scale, n) for v in values for scale in scales for n in (0, 2)}
    return any(wanted.agrees_with(wanted._replace(number=n, bound="", also=())) for n in sizes)


def _worked(claim: str, passage: str, given: str, lacking: set[tuple[int, int]]) -> list[Working]:
    told, found = operands(given, "given"), operands(passage, "passage")[:_MOST_NUMBERS]
    own, topic = operands(claim, "claim"), topic_of(f"{claim} {given}")
    if len(own) + len(told) > _MOST_OWN:
        return []
    results = [term for term in own if term.quantity.span in lacking]
    named = [with_its_noun(term, told + found) for term in own if term not in results]
    facts = {term: fact for term in results if (fact := _calendar_fact(term, claim, passage))}
    named += facts
    workings: list[Working] = []
    # A second round serves a claim that gives its result before the step that leads to it.
    for result in [term for term in results if term not in facts] * 2:
        if any(working.result == result.quantity for working in workings):
            continue
        period = result.per or period_of(f"{claim} {given}", named)
        operations = _signalled(result, claim, given)
        readings = _nearest(result._replace(per=period), operations, named, told, found)
        readings = _on_topic(readings, topic - {result.noun})
        if reading := next((r for r in readings if _matches(result, r, len(readings))), None):
            used = [term for term in reading.terms if term in facts]
            workings += [Working(term.quantity, (), facts.pop(term)) for term in used]
            numbers = tuple(term.quantity for term in reading.terms)
            workings.append(Working(result.quantity, numbers, _sentence(result, reading)))
            named = [term for term in named if term not in reading.terms] + [result]
    # Beside a number from nowhere, one that comes out is more likely an operand that did by chance.
    return workings if len(workings) == len(lacking) else []


def _signalled(result: Operand, claim: str, given: str) -> set[str]:
    """The operations that the result's own clause names, or else the claim or the question."""
    start, end = result.quantity.span
    clause = claim[:start].rpartition(", ")[2] + " " + claim[end:].partition(", ")[0]
    if operations := _operations(clause) or _operations(claim) or _operations(given):
        has_a_rate = "divided by" in operations and not (result.per or result.is_each)
        return operations | {"times"} if has_a_rate else operations
    return set() if _OUTCOMES.isdisjoint(WORD.findall(claim.lower())) else {"plus", "times"}


def _on_topic(readings: list[_Reading], topic: frozenset[str]) -> list[_Reading]:
    """Those from the sentences that share most with the claim and the question."""
    cited = ([term for term in r.terms if term.source == "passage"] for r in readings)
    shared = [max((len(term.words & topic) for term in terms), default=0) for terms in cited]
    kept = [r for r, count in zip(readings, shared, strict=True) if 2 * count >= max(shared)]
    return kept if len(kept) <= _MOST_READINGS else []


def _operations(text: str) -> set[str]:
    text = text.lower().replace("in all", "total ").replace("all told", "total")
    words = WORD.findall(text.replace("over the ", "extra ").replace("above the ", "extra "))
    if not word_set(_REST).isdisjoint(words):  # "13 days left in total"
        return {"minus"}
    return {operation for operation, signals in _SIGNALS.items() if not signals.isdisjoint(words)}


def _calendar_fact(term: Operand, claim: str, passage: str) -> str:
    """What makes "a year's 26 pay periods" an operand, though the passage doesn't count them."""
    words = WORD.findall(claim.lower())
    if "year" not in words and "year" not in map(PERIODS.get, words):
        return ""
    if term.noun == "period" and term.quantity.number == 26:
        is_other = "monthly" in passage or any(q.noun == "period" for q in quantities(passage))
        return "" if is_other else "A year has 26 two-week pay periods."
    is_a_year = term.noun != "year" and IN_A_YEAR.get(term.noun) == term.quantity.number
    return f"A year has {term.wording}." if is_a_year else ""


def _nearest(
    result: Operand, operations: set[str], named: _Pool, told: _Pool, found: _Pool
) -> list[_Reading]:
    """The readings from the first set of numbers that has any, whether they come out or not."""
    told = [term for term in told if term.noun and not is_among(term, named)]
    found = [term for term in found if term.noun and not is_among(term, named + told)]
    anchors = [term for term in named if is_alike(term, result)]
    earlier = [term for term in named if term.quantity.span < result.quantity.span]
    for pool, needed in (
        (earlier, []),
        (named, []),
        (named + told, anchors),
        (named + told + found, anchors or named + told),
        ([] if anchors else found, []),
    ):
        possible = _readings(result, operations, pool)
        if readings := [r for r in possible if not needed or {*needed} & {*r.terms}]:
            return list({round(reading.size, 6): reading for reading in readings}.values())
    return []


def _readings(result: Operand, operations: set[str], pool: _Pool) -> Iterator[_Reading]:
    alike = [term for term in pool if is_alike(term, result)]
    parts = [t for t in pool if t.quantity.kind != "share" and result.quantity.kind == "share"]
    for a, b in permutations(parts, 2):
        is_a_pair = is_near(a, b) or "passage" not in (a.source, b.source)
        if a.size < b.size and is_alike(a, b) and is_a_pair:
            yield _Reading(100 * a.size / b.size, (a, b), f"{a.wording} out of {b.wording}")
    # Each row's cores per node are for that row's nodes, and don't add up by themselves.
    rows = [(n, a) for n, a in product(pool, alike) if a.per == n.noun != "" and is_near(n, a)]
    if "plus" in operations and (totals := list(_sum_of_products(alike, pool))):
        yield from totals
        return
    if "plus" in operations and len(rows) > 1:
        yield _products(rows)
    elif "plus" in operations:
        counts = [term for term in pool if not term.quantity.kind and not result.quantity.kind]
        # "12 doctors and 30 nurses" are "42 staff".
        counts = [t for t in counts if t.source != "passage" or result.noun in _COLLECTIVES]
        yield from _sums(alike or counts, is_mixed=not alike)
    for a, b in permutations(alike, 2) if "minus" in operations else ():
        is_a_pair = len(alike) == 2 or is_near(a, b) or {a.source, b.source} != {"passage"}
        if a.size > b.size and is_alike(a, b) and is_a_pair:
            times = how_many(a.per, result.per) or 1  # two monthly plans, compared over a year
            per, closing = (f" per {a.per}", f" per {result.per}") if times != 1 else ("", "")
            wording = f"{a.wording}{per} minus {b.wording}{per}"
            yield _Reading((a.size - b.size) * times, (a, b), wording, closing)
    for amount in alike:
        if (times := how_many(amount.per, result.per)) and times != 1:
            wording = f"{amount.wording} per {amount.per}"
            yield _Reading(amount.size * times, (amount,), wording, f" per {result.per}")
    for amount, other in product(alike, pool):
        if amount is not other:
            yield from _scaled(amount, other, result, operations)


def _sums(terms: _Pool, is_mixed: bool) -> Iterator[_Reading]:
    """All the amounts of a sentence or list, never a choice among them."""
    groups = {tuple(other for other in terms if is_near(term, other)) for term in terms}
    own = [term for term in terms if term.source != "passage"]
    if not is_mixed and (len(terms) == 2 or own == terms):
        groups = {tuple(terms)}
    elif not is_mixed and own:
        groups = {(*own, term) for term in terms if term not in own}
    for group in sorted(groups):
        is_one_thing = is_mixed or all(is_alike(*pair) for pair in permutations(group, 2))
        is_one_thing = is_one_thing and len({term.is_each for term in group}) == 1
        if 2 <= len(group) <= 4 and is_one_thing and len({t.per for t in group} - {""}) < 2:
            wording = " plus ".join(term.wording for term in group)
            yield _Reading(sum(term.size for term in group), group, wording, " in all")


def _scaled(
    amount: Operand, by: Operand, result: Operand, operations: set[str]
) -> Iterator[_Reading]:
    number, kind, terms = by.quantity.number, by.quantity.kind, (amount, by)
    cited = [amount.source, by.source].count("passage")
    if kind == "share":
        if amount.quantity.kind != "share" and (is_near(*terms) or cited < 2):
            yield _Reading(amount.size * number / 100, terms, f"{by.wording} of {amount.wording}")
        return
    times, is_of_each = how_many(amount.per, by.noun), not cited or by.noun in amount.words
    is_linked = is_of_each and (is_near(*terms) or by.source != "passage")
    is_a_count = not kind and by.noun != amount.noun and is_linked and not by.is_each
    is_a_count = is_a_count and not by.per == amount.per != ""  # two columns that are both per node
    if is_near(*terms) and amount.quantity.span < by.quantity.span:
        # In "200 nodes with 40 CPUs", the CPUs don't multiply the nodes.
        is_a_count = is_a_count and (amount.is_each or result.is_each)
    is_for_each = result.per == by.noun != "" or (is_a_count and result.is_each)
    if times and result.per != amount.per and (by.source != "passage" or is_near(*terms)):
        wording = f"{amount.wording} per {amount.per} for {by.wording}"
        yield _Reading(amount.size * number * times, terms, wording, " in all")
    elif is_a_count and "times" in operations and not is_for_each:
        wording = f"{by.wording} times {amount.wording} each"
        yield _Reading(amount.size * number, terms, wording, " in all")
    elif is_linked and is_for_each and not (amount.is_each or amount.per):
        wording = f"{amount.wording} divided by {by.wording}"
        yield _Reading(amount.size / number, terms, wording, " each")


def _sum_of_products(alike: _Pool, pool: _Pool) -> Iterator[_Reading]:
    """The CPUs of "200 nodes with 40 CPUs and 120 nodes with 52 CPUs"."""
    for first in {term.sentence: term for term in pool}.values():
        terms = [term for term in pool if is_near(term, first)]
        counts, amounts = terms[::2], terms[1::2]
        is_paired = 2 <= len(counts) == len(amounts) <= 4 and set(amounts) <= set(alike)
        if is_paired and not any(count in alike or count.quantity.kind for count in counts):
            yield _products(list(zip(counts, amounts, strict=True)))


def _products(pairs: list[tuple[Operand, Operand]]) -> _Reading:
    wording = " plus ".join(f"{a.wording} times {b.wording}" for a, b in pairs)
    return _Reading(sum(a.size * b.size for a, b in pairs), sum(pairs, ()), wording, " in all")


def _matches(result: Operand, reading: _Reading, readings: int) -> bool:
    """A rounding fits so many numbers that it counts only where the reading is the only one."""
    wanted = result.quantity
    unit = reading.unit if wanted.kind == "data" or not result.noun else wanted.unit
    may_round = wanted.bound == "~" and readings == 1
    wanted = wanted._replace(bound="~" if may_round else "", also=())
    worked = wanted._replace(number=reading.size / unit, bound="")
    return wanted.agrees_with(worked._replace(unit=unit) if wanted.kind else worked)


def _sentence(result: Operand, reading: _Reading) -> str:
    value = reading.size / (result.quantity.unit if result.noun else reading.unit)
    about = "" if abs(value - result.quantity.number) <= 1e-9 * value else "about "
    sentence = f"{reading.wording} is {about}{result.wording}{reading.closing}."
    words = [word.lower() if word.lower() in CARDINALS else word for word in sentence.split()]
    return " ".join([words[0][0].upper() + words[0][1:], *words[1:]])

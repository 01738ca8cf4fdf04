"""The amounts in a text that can be calculated with: what each is of, and what it is per."""

import re
from bisect import bisect
from typing import NamedTuple

from fr_hpc.text.english import word_set
from fr_hpc.text.number_words import CARDINALS, MONTH, NOT_A_NOUN, PERIODS, UNITS, WEEK
from fr_hpc.text.quantities import Quantity, quantities

WORD = re.compile(r"[a-z]+|[%/+×=]")
# The items of a list stand together, as those of a sentence do.
_SENTENCE_END = re.compile(r"[.!?](?=\s+[A-Z])|\n(?![ \t]{0,8}[-*•] )")

EACH = word_set("per a an each every /")
_SAME_NOUN = {"cpu": "core", "paycheck": "period", "staff": "people", "person": "people"}
IN_A_YEAR = {"day": 365, "week": 52, "fortnight": 26, "month": 12, "quarter": 4, "year": 1}
_RATES = {*IN_A_YEAR, "hour", "period", "night"}
_COUNTS = word_set("count number quantity qty")
_EMPTY = NOT_A_NOUN | word_set("be much")


class Operand(NamedTuple):
    quantity: Quantity
    wording: str
    noun: str = ""
    per: str = ""  # "month" in "$50 a month"
    source: str = "calendar"
    sentence: int = 0
    words: frozenset[str] = frozenset()  # of its sentence
    is_each: bool = False  # "128 cores each"

    @property
    def size(self) -> float:
        return self.quantity.number * self.quantity.unit


def operands(text: str, source: str) -> list[Operand]:
    """The amounts in a text. Years, dates and codes such as "room 12" are none."""
    ends = [0, *(end.end() for end in _SENTENCE_END.finditer(text)), len(text)]
    # "Its six nodes" states nothing new, and yet is a count.
    first = ((q, text[slice(*q.span)].split()[0].lower()) for q in quantities(text))
    numbers = [q for q, w in first if q.is_stated or (q.noun and q.number > 1 and w in CARDINALS)]
    terms = []
    for quantity, following in zip(numbers, [*numbers[1:], None], strict=False):
        (start, end), kind = quantity.span, quantity.kind
        if kind in ("clock", "date") or quantity.is_year or quantity.number <= 0:
            continue
        at = bisect(ends, start)
        stop = min(ends[at], end + 50, following.span[0] if following else ends[at])
        lead, rest = (
            text[max(ends[at - 1], start - 200) : start],
            text[end : min(ends[at], end + 200)],
        )
        before, after = WORD.findall(lead.lower()), WORD.findall(rest.lower())
        clause = text[end:stop].replace(";", ",").partition(",")[0].lower()
        per, words = _per(before[-4:], WORD.findall(clause)), topic_of(" ".join(before + after))
        ahead = clause.removeprefix(" in").removeprefix(" on").split()
        is_each = WORD.findall("".join(ahead[:1])) in (["each"], ["apiece"]) and not per
        noun, wording = _SAME_NOUN.get(quantity.noun, quantity.noun), text[start:end]
        name, column_per = _column(lead, rest) if lead.endswith(": ") else ("", "")
        if name and not noun:
            noun, wording = _singular(name.lower()), f"{wording} {name}"
            kind, unit = UNITS.get("day" if noun.endswith("day") else noun, ("", 1))
            quantity = quantity._replace(kind=kind, unit=unit)
        per = per or column_per
        terms.append(Operand(quantity, wording, noun, per, source, at, words, is_each))
    return terms


def _column(lead: str, rest: str) -> tuple[str, str]:
    """What a table's cell counts, and what it is per: "Cores per node: 64"."""
    labels = [field.split(":")[-2].split() for field in lead.split(";") if ":" in field]
    words, row = WORD.findall(" ".join(labels[-1]).lower()), f"{lead} {rest}".lower()
    if words and _COUNTS.issuperset(words):  # of what the other columns are per, or the first names
        things = WORD.findall(row.partition(" per ")[2] or " ".join(labels[0]).lower())
        return (things[0].removesuffix("s") + "s" if things else ""), ""
    name = next((word for word in labels[-1] if word.endswith("s") and word.isalpha()), "")
    return name if name[1:2].isupper() else name.lower(), _per([], words)


def topic_of(text: str) -> frozenset[str]:
    return frozenset(map(_singular, set(WORD.findall(text.lower())) - _EMPTY))


def _singular(word: str) -> str:
    return _SAME_NOUN.get(word.removesuffix("s"), word.removesuffix("s"))


def _per(before: list[str], after: list[str]) -> str:
    for at, word in enumerate(after[:6]):
        if word in ("and", "or", "so", "which"):
            break
        if word in PERIODS and after[at + 1 : at + 2] != ["leave"]:
            return PERIODS[word]
        ahead = [_singular(word) for word in after[at + 1 : at + 4]] if word in EACH else []
        if period := next((w for w in ahead[:2] if w in _RATES), ""):
            return period
        if word == "per" and ahead:
            return ahead[0]
    return next((PERIODS[w] for w in before if w in PERIODS and "leave" not in before), "")


def period_of(text: str, named: list[Operand]) -> str:
    """The period that a total is for, where it stands apart: "Over a year, that is $600"."""
    words = WORD.findall(text.lower())
    periods = (_per([], words[at : at + 3]) for at in range(len(words)))
    rates = {term.per for term in named}
    return next((period for period in periods if period in IN_A_YEAR and period not in rates), "")


def with_its_noun(term: Operand, evidence: list[Operand]) -> Operand:
    """In "200 nodes with 40 CPUs and 120 with 52", only the passage says what 120 counts."""
    same = [other for other in evidence if term.quantity.agrees_with(other.quantity)]
    noun = term.noun or next((other.noun for other in same if other.noun), "")
    return term._replace(noun=noun, per=term.per or (same[0].per if len(same) == 1 else ""))


def is_among(term: Operand, others: list[Operand]) -> bool:
    return any(term.size == other.size and is_alike(term, other) for other in others)


def is_alike(one: Operand, other: Operand) -> bool:
    """Whether two amounts are of one thing, as far as they say. Days and years are not."""
    if not (one.noun and other.noun):
        return True
    if one.quantity.kind != other.quantity.kind:
        return False
    if one.quantity.kind == "time":
        return one.quantity.unit == other.quantity.unit
    is_a_model = not (one.noun + other.noun).isalpha()  # "H100s" don't say what they are
    return bool(one.quantity.kind) or one.noun == other.noun or is_a_model


def is_near(one: Operand, other: Operand) -> bool:
    return (one.source, one.sentence) == (other.source, other.sentence)


def how_many(short: str, long: str) -> float:
    """How many of one period make another, where that is fixed."""
    if short and UNITS.get(short, short) == UNITS.get(long, long):
        return 1
    if {short, long} <= {*IN_A_YEAR} and {short, long} & {"year", "quarter"}:
        return IN_A_YEAR[short] / IN_A_YEAR[long]
    sizes = [UNITS.get(period, ("", MONTH))[1] for period in (short, long)]
    # An hourly rate is seldom earned around the clock.
    return sizes[1] / sizes[0] if 86400 <= min(sizes) <= max(sizes) <= 2 * WEEK else 0

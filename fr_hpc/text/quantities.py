"""The numbers in a text, each with its unit and bound, so that two wordings can be compared."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import isclose, log
from typing import NamedTuple

from fr_hpc.text import number_words
from fr_hpc.text.english import word_set
from fr_hpc.text.english import words as words_of
from fr_hpc.text.number_words import CARDINALS, DEFINITE, MONTH, PERIODS, SCALES, UNITS, WEEK
from fr_hpc.text.numerals import Tokens, added_part, numeral

_DIGITS = frozenset("0123456789")
_EACH = word_set("per each every")
_STARTS = {*CARDINALS, *PERIODS, *_EACH, *number_words.ORDINALS, *number_words.IMPLIED}
_STARTS |= {"half", *number_words.FRACTIONS}
_CLAUSE_ENDS = {"", *".,;!?)"}
_MAY_STATE = {*CARDINALS, *SCALES, *number_words.PARTS, *number_words.FRACTIONS, "fortnight"}
_MAY_MEASURE = {*UNITS, *SCALES, *number_words.PARTS, *number_words.BEFORE_A_UNIT}
_LAST_OF_A_BOUND = {phrase[-1] for phrase in number_words.BOUNDS_BEFORE}
_OPPOSITES = {(">", "<"), ("over", "<"), (">=", "<="), (">=", "max"), ("min", "<="), ("min", "max")}


class Quantity(NamedTuple):
    number: float  # with its scale, before any unit
    span: tuple[int, int] = (0, 0)  # with its currency and its unit or noun
    kind: str = ""  # what it measures, where that is said
    unit: float = 1  # in the kind's base unit
    noun: str = ""  # its unit or what it counts, in the singular
    is_stated: bool = False  # "one of them" and "IL-6" state no quantity
    bound: str = ""  # a value of BOUNDS_BEFORE, "min", or "era" for "the 1990s"
    step: float = 0  # the precision that it owns up to, as "1.5 million" does
    also: tuple[float, ...] = ()  # other numbers that it may be: "5m", or 9:00 in the evening

    @property
    def is_year(self) -> bool:
        return not self.kind and 1000 < self.number < 2100 and self.span[1] - self.span[0] == 4

    def agrees_with(self, other: "Quantity") -> bool:
        """Whether `other`, in the evidence, can be what this one says."""
        is_exact = not (self.bound or self.step or self.also or other.also)
        if self.kind != other.kind:
            if self.kind and other.kind:
                return False
            measure, bare = (self, other) if self.kind else (other, self)
            if measure.kind == "clock":
                return bare.number <= 24 and measure.number // 60 % 12 == bare.number % 12
            if measure.kind == "date":
                return measure.number % 100 == bare.number
            if measure.kind in ("time", "data") and bare.noun not in ("", "night"):
                return False  # "4 nodes" is no evidence for "4 hours"
        if is_exact and self.unit == other.unit and abs(self.number) != abs(other.number):
            return False
        if other.number in self.also or self.number in other.also:
            return self.unit == other.unit or self.kind != other.kind
        exact, customary = self._converted(other)
        return self._fits(exact, other) or (customary != exact and self._fits(customary, other))

    def _converted(self, other: "Quantity") -> tuple[float, float]:
        """The other's number in this one's unit: exactly, and as GB for GiB or 52 weeks a year."""
        if other.number < 0 < self.number and other.kind in ("share", "usd", "eur", "gbp"):
            return other.number, -other.number  # "fell by 3%"
        if self.kind != other.kind or self.unit == other.unit:
            return other.number, other.number
        exact = other.number * other.unit / self.unit
        if self.kind == "data":
            return exact, other.number * 1024.0 ** round(log(other.unit / self.unit, 1000))
        if WEEK in (self.unit, other.unit) and max(self.unit, other.unit) >= MONTH:
            return exact, exact * (364 / 365 if self.unit == WEEK else 365 / 364)
        return exact, exact

    def _fits(self, value: float, other: "Quantity") -> bool:
        number, bound = self.number, self.bound
        if isclose(value, number, rel_tol=1e-12):
            is_strict = bound in ("<", ">") or (bound == "over" and self.kind == "share")
            is_strict = is_strict and not self.is_year
            is_dropped = not bound and other.bound in ("<", ">") and self.kind == "share"
            is_opposed = (bound, other.bound) in _OPPOSITES or (other.bound, bound) in _OPPOSITES
            return not (is_opposed or is_dropped or (is_strict and not other.bound))
        gap, size = abs(value - number), abs(number)
        if bound == "era":
            return 0 <= (value % 100 if number < 100 else value) - number < self.step
        if gap < self.step / 2 and gap <= size / 20 and bound not in ("<", ">", "over"):
            return True
        if not bound or gap > size or (self.kind != other.kind and (self.kind or self.noun)):
            return False
        if self.is_year or other.is_year:
            return bound == "~" and gap <= 2
        digits = f"{size:.0f}"
        step = self.step if size % 1 else 10 ** (len(digits) - len(digits.rstrip("0")))
        if bound == "~":
            return gap <= max(size / 10, min(step / 2, size / 4))
        # A limit is a fact of its own: "up to 5 days" misreports a maximum of 4.
        is_met = bound in ((">", ">=", "over") if value > number else ("<", "<="))
        is_near = gap <= max(size / 4, min(step, size / 2))
        return is_met and is_near and other.bound in ("", "~", "?")


def missing(claim: str, passage: str) -> list[Quantity]:
    """The claim's stated quantities that no number of the passage agrees with."""
    lacking = list(stated(claim))
    for present in quantities(passage) if lacking else ():
        if not (lacking := [wanted for wanted in lacking if not wanted.agrees_with(present)]):
            break
    return [wanted for wanted in lacking if not _may_be_listed(claim, wanted, passage)]


def with_bound(text: str, quantity: Quantity) -> tuple[int, int]:
    """Its span, with words such as "at most" before it or "or more" after it."""
    start, end = quantity.span
    before, after = text[max(0, start - 20) : start].lower(), text[end : end + 20].lower()
    leads = (f"{' '.join(each)} " for each, b in number_words.BOUNDS_BEFORE.items() if b != "?")
    tails = (f" {' '.join(each)}" for each in number_words.BOUNDS_AFTER)
    return (
        start - max((len(each) for each in leads if f" {before}".endswith(f" {each}")), default=0),
        end + max((len(each) for each in tails if after.startswith(each)), default=0),
    )


def _may_be_listed(claim: str, wanted: Quantity, passage: str) -> bool:
    """A passage may name "two films" one by one, where it puts no number near that noun."""
    if wanted.kind or wanted.bound or wanted.number > 4 or claim[wanted.span[0]].isdecimal():
        return False
    spans = (near.span for near in quantities(passage) if near.is_stated and not near.is_year)
    return not any(wanted.noun in passage[max(0, a - 20) : b + 10].lower() for a, b in spans)


@lru_cache(maxsize=4096)
def stated(claim: str) -> tuple[Quantity, ...]:
    if claim.isascii() and _DIGITS.isdisjoint(claim) and _MAY_STATE.isdisjoint(words_of(claim)):
        return ()
    return tuple(quantity for quantity in _read_all(Tokens(claim)) if quantity.is_stated)


def quantities(text: str) -> Iterable[Quantity]:
    # A passage is read for many claims. A whole document is not worth keeping.
    return _remembered(text) if len(text) < 10_000 else _read_all(Tokens(text))


@lru_cache(maxsize=4096)
def _remembered(text: str) -> tuple[Quantity, ...]:
    return tuple(_read_all(Tokens(text)))


def _read_all(tokens: Tokens) -> Iterator[Quantity]:
    words, end = tokens.words, 0
    for at in [n for n, word in enumerate(words) if word in _STARTS or word[-1:] in _DIGITS]:
        word = words[at]
        if at < end or (word in _EACH and words[at + 1] not in UNITS):
            continue
        if word in PERIODS:
            yield Quantity(1, tokens.span(at, at + 1), *UNITS[PERIODS[word]], PERIODS[word])
        elif word in ("a", "an") and words[at + 1] not in _MAY_MEASURE:
            yield Quantity(1, tokens.span(at, at + 1))
        else:
            quantity, end = _moment(tokens, at) or _amount(tokens, at)
            yield quantity


def _moment(tokens: Tokens, at: int) -> tuple[Quantity, int] | None:
    """A time of day in minutes, a day of a month as 1231, or a duration such as 2-00:00:00."""
    words, word, end = tokens.words, tokens.words[at], at + 1
    if word.count(":") == 2 or "-" in word:
        fields = map(int, reversed(word.replace("-", ":").split(":")))
        seconds = sum(n * size for n, size in zip(fields, (1, 60, 3600, 86400), strict=False))
        return Quantity(seconds / 3600, tokens.span(at, end), "time", 3600, "hour", True), end
    hour, _, minute = word.replace(".", ":").partition(":")
    if ":" not in word and not (len(hour) <= 2 and hour.isdecimal() and len(minute) <= 2):
        return None
    is_dotted = words[end + 1 : end + 3] == [".", "m"]
    half = words[end] + "m" * is_dotted
    if half in ("am", "pm") or ":" in word:
        is_told = half in ("am", "pm")
        of_day = int(hour) % 12 + 12 * (half == "pm") if is_told else int(hour) % 24
        minutes, end = 60 * of_day + int(minute or 0), end + is_told * (1 + 2 * is_dotted)
        is_certain = is_told or not 0 < int(hour) <= 12
        also = () if is_certain else ((minutes + 720) % 1440,)
        return Quantity(minutes, tokens.span(at, end), "clock", 1, "", is_certain, also=also), end
    ahead = end + (words[end] in ("st", "nd", "rd", "th"))
    before = words[at - 2] if words[at - 1] == "." and len(words[at - 2]) < 5 else words[at - 1]
    after = words[ahead + (words[ahead] in ("of", "."))]
    month = number_words.MONTHS.get(before) or number_words.MONTHS.get(after)
    if month and not minute and int(hour) <= 31 and words[end] not in UNITS:
        return Quantity(100 * month + int(hour), tokens.span(at, end), "date", is_stated=True), end
    return None


def _amount(tokens: Tokens, at: int, may_open_a_range: bool = True) -> tuple[Quantity, int]:
    words, word = tokens.words, tokens.words[at]
    written, end, step, also, is_fraction = numeral(tokens, at)
    in_digits, currency = word[-1] in _DIGITS, words[at - 1] in number_words.CURRENCIES
    start, scale, suffix = at - currency, 1.0, words[end] if tokens.is_joined(end) else ""
    if is_fraction:  # "half an hour", "a quarter of a million"
        ahead = end + (words[end] == "of")
        ahead += words[ahead] in ("a", "an", "-")
        end = ahead if words[ahead] in UNITS or words[ahead] in SCALES else end
    if suffix in number_words.LETTER_SCALES:
        scale, end = number_words.LETTER_SCALES[suffix], end + 1
        also = () if currency or suffix == "k" else (written,)  # "5m" may be metres
    elif words[end + (words[end] == "-")] in SCALES:
        end += words[end] == "-"
        while words[end] in SCALES and scale < 1e15:
            scale, end = scale * SCALES[words[end]], end + 1
    number, after_number = round(written * scale, 6) if scale > 1 else written, end
    may_be_a_year = 1000 < written < 2100 and "," not in word
    name, end = (words[start], end) if currency else _name(tokens, end, may_be_a_year)
    kind, unit = UNITS.get("day" if name.endswith("days") else name, ("", 1))
    if kind == "time" and words[end] == "and" and (part := added_part(words, end)):
        number, end, after_number = number + part[0], part[1], part[1]
    if is_fraction and not kind and scale == 1:
        number, also, kind, name = 100 * number, (number, *also), "share", ""
    step = step * scale if scale >= 1e3 or step > 1 or (kind and step < 1) else 0
    bound = _bound(tokens, start, end, after_number)
    is_open = may_open_a_range and (currency or not name) and scale == 1
    if is_open and (top := _range_top(tokens, start, end)):
        shared = next((s for s in (1e9, 1e6, 1e3) if top.step and number * s < top.number), 1)
        if number < top.number and (top.kind or top.noun or shared > 1):
            also, number = (*also, number) if shared > 1 else also, number * shared
            kind, unit, name = (kind, unit, name) if currency else (top.kind, top.unit, top.noun)
            bound = bound or "?"
    if words[end + (words[end] in ("'", "’"))] == "s" and number % 10 == 0 and suffix:
        bound, step = "era", 10 if number % 100 else 100
    elif "century" in words[end : end + 3] and (suffix or word in number_words.ORDINALS):
        number, bound, step = 100 * (number - 1), "era", 100
    before = words[start - 1]
    is_dashed = before in ("-", "−") and tokens.is_joined(start) and _is_a_sign(tokens, start - 1)
    if is_dashed or (before == "minus" and kind in ("celsius", "fahrenheit")):
        number, start = -number, start - 1
    if in_digits:
        is_stated = currency or not _is_in_a_name(tokens, at)
    elif word in CARDINALS and not is_fraction:
        # "You'd lose four" leaves its noun out. "A day or two" and "a family of four" do not.
        is_last = words[end] in _CLAUSE_ENDS and before not in ("or", "of", "-")
        counts = number > 1 and bool(name or bound or is_last) and before not in DEFINITE
        is_stated = bool(kind) or counts or (number > 12 and words[end - 1] in CARDINALS)
    else:
        is_plain = word in ("a", "an", "half", *CARDINALS) or word in number_words.FRACTIONS
        is_stated = is_plain and ((number != 1 and bool(name)) or name == "fortnight")
    is_a_scale = number in (5, 10) and words[start - 2 : start] == ["out", "of"]
    if is_a_scale or (word == "seven" and words[end : end + 2] == ["a", "week"]):
        is_stated = False  # a passage gives the rating, or each day's hours
    span, noun = tokens.span(start, end), name.removesuffix("s")
    return Quantity(number, span, kind, unit, noun, is_stated, bound, step, also), after_number


def _name(tokens: Tokens, at: int, may_be_a_year: bool) -> tuple[str, int]:
    """The unit or the plural noun after a number, as in "240 annual leave hours", and its end."""
    words, ahead = tokens.words, at
    if words[at : at + 2] == ["per", "cent"]:
        return "%", at + 2
    if words[at] == "°" and words[at + 1] in ("c", "f"):
        return "°" + words[at + 1], at + 2
    if words[at] in ("g", "t") and tokens.text[slice(*tokens.span(at, at + 1))].isupper():
        return words[at] + "b", at + 1  # --mem=16G
    ahead += words[at] == "+"
    ahead += 2 * (words[ahead] == "or" and words[ahead + 1] in ("more", "fewer"))
    while words[ahead] in number_words.BEFORE_A_UNIT and ahead < at + 4:
        ahead += 1
    ahead += 2 * (words[ahead].isalpha() and words[ahead + 1 : ahead + 3] == ["-", "hours"])
    is_a_code = words[ahead + 1].isdecimal() and tokens.is_joined(ahead + 1)
    if is_a_code and words[ahead].isalpha() and not tokens.is_joined(ahead):
        ahead += 2  # a model's name: "8 H100s" and "8 H100 GPUs" are no hours
        if words[ahead] == "s" and not may_be_a_year:
            return "".join(words[ahead - 2 : ahead + 1]), ahead + 1
    elif words[ahead] in UNITS:
        return words[ahead], ahead + 1
    for n in range(ahead, ahead + (1 if may_be_a_year else 3)):
        word = words[n]
        if not word.isalpha() or word in number_words.NOT_A_NOUN or word in CARDINALS:
            break
        is_plural = len(word) > 3 and word[-1] == "s" and word[-2:] not in ("ss", "is")
        if is_plural or word in ("people", "children", "men", "women", "staff"):
            return ("", at) if may_be_a_year or words[at] == "-" else (word, n + 1)
    return "", at


def _range_top(tokens: Tokens, start: int, end: int) -> Quantity | None:
    words = tokens.words
    is_linked = words[end] in ("-", "–", "—", "to", "or") or words[start - 1] == "between"
    top = words[end + 1]
    if is_linked and (top in CARDINALS or (top[-1:] in _DIGITS and ":" not in top)):
        return _amount(tokens, end + 1, may_open_a_range=False)[0]
    return None


def _bound(tokens: Tokens, start: int, end: int, after_number: int) -> str:
    words, table = tokens.words, number_words.BOUNDS_BEFORE
    for at in (end, after_number):
        if words[at] == "+" and tokens.is_joined(at) and words[at + 1][-1:] not in _DIGITS:
            return "min" if "." in words[at - 1] else ">="  # Python 3.8+ is not near 3.9
        if bound := number_words.BOUNDS_AFTER.get((words[at], words[at + 1])):
            return bound
    for length in (3, 2, 1) if words[start - 1] in _LAST_OF_A_BOUND else ():
        if bound := table.get(tuple(words[start - length : start])):
            is_denied = not number_words.DENYING.isdisjoint(words[start - 9 : start - length])
            return "?" if is_denied and bound != "~" else bound
    if words[start - 1] in ("-", "–", "to", "and") and words[start - 2][-1:] in _DIGITS:
        return "?"  # the top of a range
    for word in (words[end], *words[start - 1 : start - 6 : -1]):
        if word in number_words.LIMITS:
            return number_words.LIMITS[word]
        if word != words[end] and not (word.isalpha() or word == ":"):
            break
    return ""


def _is_a_sign(tokens: Tokens, at: int) -> bool:
    """A dash after a number makes a range, and one that opens a line makes a list."""
    before, start = tokens.words[at - 1], tokens.span(at, at + 1)[0]
    if tokens.is_joined(at):
        return before in ("(", "=", "[")
    is_first = tokens.text[max(0, start - 1) : start] == "\n"
    return not (is_first or before[-1:] in _DIGITS or before in ("am", "pm") or before in UNITS)


def _is_in_a_name(tokens: Tokens, at: int) -> bool:
    words = tokens.words
    if words[at - 3 if words[at - 1] == "and" else at - 1] in number_words.LABELS:
        return True
    if not tokens.is_joined(at):
        return False
    if words[at - 1] in ("-", ".") and tokens.is_joined(at - 1):
        return words[at - 2][-1].isalpha() if words[at - 1] == "-" else words[at - 2][-1].isdigit()
    return words[at - 1].isalpha() or words[at - 1] == "^"

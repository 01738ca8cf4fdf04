"""The numbers in a text, each with its unit or currency, so that two wordings can be compared."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fr_hpc.text.markup import raised


def _table(**kinds: str) -> dict[str, tuple[str, float]]:
    """Each spelling's kind and size, from entries such as "hour hr=3600"."""
    return {
        name: (kind, float(size or 1))
        for kind, entries in kinds.items()
        for names, _, size in (entry.partition("=") for entry in entries.split(","))
        for name in names.split()
    }


_UNITS = _table(
    usd="$ usd dollar, cent=.01",
    eur="€ eur euro",
    gbp="£ gbp",
    yen="¥ jpy yen yuan",
    inr="₹ inr rupee",
    chf="chf franc",
    share="% percent",
    time="ms millisecond=.001, second sec, minute min=60, hour hr=3600, day=86400, week=604800",
    calendar="month, year yr=12, decade=120",
    metric="mm millimeter millimetre=.001, cm centimeter centimetre=.01, meter metre,"
    "km kilometer kilometre=1000",
    imperial="inch inches, foot feet ft=12, yard=36, mile=63360",
    mass="mcg µg microgram=.001, mg milligram, g gram=1000, kg kilogram=1e6, lb=453592",
    volume="ml milliliter millilitre, liter litre=1000",
    data="byte, kb kilobyte=1e3, mb megabyte=1e6, gb gigabyte=1e9, tb terabyte=1e12",
    celsius="°c celsius",
    fahrenheit="°f fahrenheit",
)
_SCALES = {"hundred": 1e2, "thousand": 1e3, "k": 1e3, "million": 1e6, "billion": 1e9, "bn": 1e9}
_SCALES |= {"trillion": 1e12, "dozen": 12}
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_WORDS = {word: float(n) for n, word in enumerate(_SMALL)}
_WORDS |= {word: 20.0 + 10 * n for n, word in enumerate(_TENS)}
_WORDS |= {word: 1.0 + n for n, word in enumerate(_ORDINALS)}
_WORDS |= {"a": 1, "an": 1, "once": 1, "single": 1, "twice": 2, "both": 2, "half": 0.5}
_WORDS |= {"noon": 12, "midnight": 12}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = rf"({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"

_NUMBER = re.compile(
    r"(?=[\d.]|\b[abefhmnostz])"  # how any number starts, which is quick to rule out
    r"(?:(?P<hour>(?<![\w.:])[012]?\d)(?=[:.]\d\d ?[ap]\.?m\b|:\d| ?[ap]\.?m\b)"
    r"(?:[:.](?P<minute>\d\d?)(?!\d))?(?: ?(?P<half>[ap])\.?m\b)?"
    r"|(?P<digits>\d{1,3}(?:, ?\d{3})+(?!\d)(?:\.\d+)?|\d{0,20}\.\d{1,20}|\d{1,20})"
    r"(?:\^(?P<power>-?\d{1,2}))?"
    rf"|\b(?P<word>{'|'.join(_WORDS)})\b(?:[- ](?P<ones>{'|'.join(_SMALL[1:10])})\b)?)"
)
_SCALE = re.compile(rf" ?({'|'.join(_SCALES)})\b")
_AFTER = re.compile(
    r"[- ]?(?:(paid|working|business|full|calendar|more|extra|degrees) )?(°?[%€$£a-zµ]+)"
)
_CURRENCY_BEFORE = re.compile(r"([$€£¥₹]|\b(?:usd|eur|gbp|chf|jpy|inr)) ?$")
_MONTH_BEFORE = re.compile(rf"\b{_MONTH}\.? $")
_MONTH_AFTER = re.compile(rf"(?:st|nd|rd|th)?\.? (?:of )?{_MONTH}")
_NAME_BEFORE = re.compile(
    r"[a-z]-?$|\d\.$|\b(?:passages?|steps?|sources?|documents?) (?:\d and )?$"
)
_VAGUE_BEFORE = re.compile(
    r"\b(?:about|around|roughly|approximately|nearly|almost|over|under|above|below|than|least|some"
    r"|before|after|not|exceeds?|exceeding|top) \W?$|[~<>≈] ?\W?$"
)


class Quantity(NamedTuple):
    number: float  # as written, before any scale or unit
    kind: str  # what it measures, where that is said
    size: float  # in the kind's smallest unit
    is_stated: bool  # in digits, or with a unit: "one of them" and "IL-6" state no quantity
    is_vague: bool = False  # "about 200", "the 1990s"

    def agrees_with(self, other: "Quantity") -> bool:
        """Whether `other`, in the evidence, can be what this one says."""
        if self.kind and other.kind and self.kind != other.kind:
            return False
        if self.is_vague and 0.5 * self.size <= other.size <= 2 * self.size:
            return True
        is_rounded = self.size >= 1e6 and self.number < 1000
        if abs(self.size - other.size) <= self.size * (0.05 if is_rounded else 1e-9):
            return True
        if self.kind == other.kind == "clock":
            return not other.is_stated and self.size % 720 == other.size % 720
        is_bare = self.size == self.number or other.size == other.number
        if "clock" in (self.kind, other.kind):
            return self.number % 12 == other.number % 12
        return self.number == other.number and is_bare and not (self.kind and other.kind)


def quantities(text: str) -> Iterator[Quantity]:
    text = raised(text).lower()
    return (_read(text, found) for found in _NUMBER.finditer(text))


def _read(text: str, found: re.Match[str]) -> Quantity:
    before, end = text[max(0, found.start() - 20) : found.start()], found.end()
    if found["hour"]:
        hour = int(found["hour"])
        of_day = hour % 12 + 12 * (found["half"] == "p") if found["half"] else hour % 24
        is_certain = bool(found["half"]) or not 0 < hour <= 12
        return Quantity(hour, "clock", 60 * of_day + int(found["minute"] or 0), is_certain)
    if digits := found["digits"]:
        number = float(re.sub("[, ]", "", digits))
        number **= int(found["power"] or 1) if number else 1
    else:
        number = _WORDS[found["word"]] + _WORDS.get(found["ones"], 0)
    month = _MONTH_BEFORE.search(before) or _MONTH_AFTER.match(text, end)
    if digits and month and number <= 31:
        return Quantity(number, "date", 100 * (1 + _MONTHS.index(month[1])) + number, True)
    size = number
    while scale := _SCALE.match(text, end):
        size, end = size * _SCALES[scale[1]], scale.end()
    after, currency = _AFTER.match(text, end), _CURRENCY_BEFORE.search(before)
    name = currency[1] if currency else after[2] if after else ""
    kind, factor = _UNITS.get(name) or _UNITS.get(name.removesuffix("s"), ("", 1))
    is_part_of_a_name = not currency and _NAME_BEFORE.search(before)
    is_stated = not is_part_of_a_name if digits else bool(kind) and number > 1
    is_vague = _VAGUE_BEFORE.search(before) or re.match(
        r"'?s\b|\+|\w\w.centur", text[end : end + 10]
    )
    is_a_version = digits and "." in digits and text.startswith("+", end)  # Python 3.8+
    return Quantity(number, kind, size * factor, is_stated, bool(is_vague) and not is_a_version)

"""The English words for numbers, units and bounds."""

from fr_hpc.text import english
from fr_hpc.text.english import word_set


def _sized(entries: str) -> dict[str, float]:
    """Each spelling's size, from entries such as "hour hr=3600, day=86400"."""
    parts = (entry.partition("=") for entry in entries.split(","))
    return {name: float(size or 1) for names, _, size in parts for name in names.split()}


def _counted(words: str, start: int = 0, step: int = 1) -> dict[str, float]:
    return {word: start + step * n for n, word in enumerate(words.split())}


def _phrases(meanings: dict[str, str]) -> dict[tuple[str, ...], str]:
    return {tuple(p.split()): key for key, listed in meanings.items() for p in listed.split(",")}


CARDINALS = _counted(
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
) | _counted("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
ORDINALS = _counted(
    """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth""",
    1,
)
IMPLIED = _sized("a an once single, twice both double pair couple=2, noon midnight=12")
SCALES = _sized("dozen=12, hundred=100, thousand=1e3, lakh=1e5, million mn=1e6, crore=1e7")
SCALES |= _sized("billion bn=1e9, trillion tn=1e12")
LETTER_SCALES = _sized("k=1e3, m=1e6, b=1e9")
PARTS = _sized("half=2, third thirds=3, quarter quarters=4, fifth fifths=5, tenth tenths=10")
FRACTIONS = {"½": 1 / 2, "⅓": 1 / 3, "⅔": 2 / 3, "¼": 1 / 4, "¾": 3 / 4}
_MONTHS = "january february march april may june july august september october november december"
MONTHS = {name[:cut]: n for name, n in _counted(_MONTHS, 1).items() for cut in (3, 4, None)}

WEEK, MONTH = 604800, 2628000
_KINDS = {
    "usd": "$ usd dollar, cent=.01",
    "eur": "€ eur euro",
    "gbp": "£ gbp",
    "yen": "¥ jpy yen yuan",
    "inr": "₹ inr rupee",
    "chf": "chf franc",
    "share": "% percent pct",
    "time": "ms millisecond=.001, second sec, minute min=60, hour hr h=3600, day=86400,"
    f"week wk={WEEK}, fortnight={2 * WEEK}, month={MONTH}, year yr={12 * MONTH},"
    f"decade={120 * MONTH}",
    "length": "mm millimeter millimetre=.001, cm centimeter centimetre=.01, meter metre,"
    "km kilometer kilometre=1000, inch inches=.0254, foot feet ft=.3048, yard=.9144, mile=1609.344",
    "mass": "mcg µg microgram=.001, mg milligram, g gram=1000, kg kilogram=1e6, lb=453592.37",
    "volume": "ml milliliter millilitre, liter litre=1000",
    "data": "byte, kb kilobyte=1e3, mb megabyte=1e6, gb gigabyte=1e9, tb terabyte=1e12,"
    f"pb petabyte=1e15, kib={2**10}, mib={2**20}, gib={2**30}, tib={2**40}, pib={2**50}",
    "celsius": "°c celsius",
    "fahrenheit": "°f fahrenheit",
}
UNITS = {
    name + plural: (kind, size)
    for kind, entries in _KINDS.items()
    for name, size in _sized(entries).items()
    for plural in (("", "s") if len(name) > 1 else ("",))
}
CURRENCIES = word_set("$ € £ ¥ ₹ usd eur gbp chf jpy inr")
PERIODS = {"hourly": "hour", "daily": "day", "weekly": "week", "biweekly": "fortnight"}
PERIODS |= {"monthly": "month", "annual": "year", "annually": "year", "yearly": "year"}
BEFORE_A_UNIT = word_set("- paid working business full calendar more extra degree degrees")
LABELS = word_set("passage passages step steps source sources document documents")
# "The two clubs" counts what was named, and a passage need not give that number.
DEFINITE = english.POINTERS | english.PRONOUNS | word_set("the all following other")
# The tokens of numbers part "isn't" at its apostrophe.
DENYING = english.NEGATIONS | word_set("t cannot unless")
NOT_A_NOUN = english.FUNCTION_WORDS | word_set("plus minus times less")

# "~" is a rounding, and "?" a limit whose direction is unread. "Over" may also mean "during".
BOUNDS_BEFORE = _phrases(
    {
        "~": "about,around,roughly,approximately,approx .,nearly,almost,some,circa,close to,"
        "estimated,~,≈",
        ">": "more than,greater than,longer than,larger than,higher than,older than,above,"
        "exceed,exceeds,exceeding,exceeded,excess of,>",
        "over": "over",
        "<": "less than,fewer than,shorter than,smaller than,lower than,younger than,under,below,<",
        ">=": "at least,no less than,no fewer than,not less than,upwards of,> =,≥",
        "<=": "at most,no more than,not more than,no longer than,< =,≤",
        "max": "up to,within",
        "?": "than,after,before,beyond,past,until,from,first,top",
    }
)
BOUNDS_AFTER = _phrases(
    {
        ">=": "or more,or higher,or greater,or above,or longer,or older,or over,and above,"
        "and over,and older,and up",
        "<=": "or less,or fewer,or lower,or below,or under,or younger,and under,and below",
        "~": "or so",
    }
)
LIMITS = {"maximum": "max", "max": "max", "minimum": "min"}
LIMITS |= dict.fromkeys(word_set("limit limits limited cap capped threshold quota"), "?")

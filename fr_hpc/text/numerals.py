"""A text as tokens, and the value of the number that starts at one, in digits or in words."""

import re
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from fr_hpc.text.number_words import CARDINALS, FRACTIONS, IMPLIED, ORDINALS, PARTS, SCALES, UNITS

_TOKEN = re.compile(
    r"(°?[a-zµà-ÿ]+"
    r"|(?:\d{1,3}-(?=\d\d?:\d\d?:\d))?\d{1,3}(?::\d\d?){1,2}(?!\d)"  # 17:30, 2-00:00:00
    r"|\d{1,2}(?:,\d\d){1,4},\d{3}(?!\d)"  # 1,00,000
    r"|(?:\d{1,3}(?:(?:,| ?, |[ \xa0\u2009\u202f])\d{3}){1,6}(?!\d)|\d{1,20})(?:\.\d{1,20})?"
    r"|(?<![\w.])\.\d{1,20}|[⁻⁰¹²³⁴-⁹]+|[^\s*_`])"
)
_LOWERED = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_UNGROUPED = str.maketrans("", "", ", \xa0\u2009\u202f")
_MARGIN = 12


class Tokens:
    """Lower-case words, with empty ones at both ends so that a look around needs no check."""

    def __init__(self, text: str) -> None:
        self.text = text
        # Each replacement keeps the length, and so the spans.
        text = text.replace("İ", "I").lower().replace("<sup>", "    ^").replace("</sup>", " " * 6)
        self._parts = _TOKEN.split(text)
        self.words: list[str] = [""] * _MARGIN + self._parts[1::2] + [""] * _MARGIN

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(map(len, self._parts)))

    def span(self, start: int, end: int) -> tuple[int, int]:
        return self._ends[2 * (start - _MARGIN)], self._ends[2 * (end - _MARGIN) - 1]

    def is_joined(self, at: int) -> bool:
        """Whether no space parts this word from the one before."""
        gap = 2 * (at - _MARGIN)
        return bool(self.words[at] and gap) and not self._parts[gap]


class Numeral(NamedTuple):
    value: float
    end: int  # the token after it
    step: float = 1  # the worth of its last digit
    also: tuple[float, ...] = ()  # its other readings: "4/5" may be a score, "2 128" two numbers
    is_fraction: bool = False


def numeral(tokens: Tokens, at: int) -> Numeral:
    words = tokens.words
    read = _in_digits(tokens, at) if words[at][-1].isdecimal() else _in_words(words, at)
    value, end = read.value, read.end
    if words[end] in FRACTIONS:
        return Numeral(value + FRACTIONS[words[end]], end + 1, 0)
    if words[end] in ("and", "-") and (part := added_part(words, end)):
        return Numeral(value + part[0], part[1], 0)
    if words[end + 1] == "/" and words[at].isdecimal() and (below := _slashed(words, end)):
        return Numeral(value + below.value, below.end, 0)
    return read


def added_part(words: list[str], at: int) -> tuple[float, int] | None:
    """The value and end of "and a half", with or without hyphens."""
    ahead = [n for n in range(at, at + 6) if words[n] != "-"][:3]
    match [words[n] for n in ahead]:
        case ["and", "a", part] if part in ("half", "quarter"):
            return 1 / PARTS[part], ahead[2] + 1
        case ["and", "half", unit] if unit in UNITS:
            return 0.5, ahead[1] + 1
    return None


def _slashed(words: list[str], at: int) -> Numeral | None:
    above, slash, below, after = words[at : at + 4]
    is_fraction = slash == "/" and "/" not in (after, words[at - 1]) and len(above) == 1
    if is_fraction and below in ("2", "3", "4", "5", "8") and "0" < above < below:
        return Numeral(int(above) / int(below), at + 3, 0, (int(above), int(below)), True)
    return None


def _in_digits(tokens: Tokens, at: int) -> Numeral:
    words, word, end = tokens.words, tokens.words[at], at + 1
    if words[end] == "/" and (fraction := _slashed(words, at)):
        return fraction
    value, step = float(word.translate(_UNGROUPED)), 10.0 ** -len(word.partition(".")[2])
    if words[end] in ("x", "×") and words[end + 1] == "10" and _raised(words, end + 2):
        power, end = _raised(words, end + 2) or (0, end)
        return Numeral(value * 10.0**power, end, step * 10.0**power)
    if raised := _raised(words, end):
        # After a larger number, such as a year, a superscript is a footnote.
        return Numeral(value ** raised[0] if 1 <= value <= 10 else value, raised[1])
    groups = word.replace(", ", " ").split(" ") if " " in word else []
    groups = [group.translate(_UNGROUPED) for group in groups if group]
    is_a_list = not any(group.startswith("0") for group in groups)
    return Numeral(value, end, step, tuple(map(float, groups)) if is_a_list else ())


def _raised(words: list[str], at: int) -> tuple[int, int] | None:
    if words[at] == "^":
        end = at + 2 + (words[at + 1] == "-")
        power = "".join(words[at + 1 : end])
    elif words[at].isascii():
        return None
    else:
        power, end = words[at].translate(_LOWERED), at + 1
    digits = power.removeprefix("-")
    return (int(power), end) if digits.isdecimal() and len(digits) <= 2 else None


def _in_words(words: list[str], at: int) -> Numeral:
    word = words[at]
    if word in FRACTIONS or word == "half":
        return Numeral(FRACTIONS.get(word, 0.5), at + 1, 0, is_fraction=True)
    implied = ORDINALS.get(word) or IMPLIED.get(word, 1)
    is_spelled = word in CARDINALS or (word == "a" and words[at + 1] in SCALES)
    read = _spelled(words, at) if is_spelled else Numeral(implied, at + 1)
    end = read.end + (words[read.end] == "-")
    part = words[end]
    # "A third party" and "two quarters" name no part of anything.
    if part in PARTS and read.value < PARTS[part] and word not in ORDINALS:
        is_part = part == "half" or words[end + 1] in ("of", "-") or words[end + 1] in UNITS
        if is_part or end > read.end or not words[end + 1].isalpha():
            return Numeral(read.value / PARTS[part], end + 1, 0, is_fraction=True)
    return read


def _spelled(words: list[str], at: int) -> Numeral:
    """Each word must fit in the room that the one before left: "twenty six", never "six two"."""
    total, group, room, largest, end = 0.0, CARDINALS.get(words[at], 1), 0.0, 1e15, at + 1
    room, step = 10 if group >= 20 else 0, 1.0
    while True:
        ahead = end + (words[end] == "-" or (words[end] == "and" and room >= 100))
        word = words[ahead]
        scale = SCALES.get(word, 0) if words[end] != "and" else 0
        small = CARDINALS.get(word) or (ORDINALS.get(word, 0) if word != "second" else 0)
        if 0 < small < room:
            group, room, step = group + small, 10 if small >= 20 else 0, 1
        elif 0 < scale <= 100 and 0 < group < 100:
            group, room = group * scale, scale if scale == 100 else 0
        elif 100 < scale < largest and group:
            total, group, room, largest, step = total + group * scale, 0, scale, scale, scale
        else:
            return Numeral(total + group, end, step if step >= 1e6 else 1)
        end = ahead + 1

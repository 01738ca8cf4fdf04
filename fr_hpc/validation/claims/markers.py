"""The citation markers in an answer: no part of its claims, but each names a source."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from fr_hpc.text.blocks import Span
from fr_hpc.text.english import AUXILIARIES, PREPOSITIONS, word_set
from fr_hpc.text.markup import CODE, LINK, plain
from fr_hpc.text.number_words import MONTHS

# How an answer speaks of what it was given to read.
SOURCE_NOUNS = word_set(
    """passage passages article articles text texts context contexts document documents source
    sources information documentation docs data results handbook guide manual"""
)
_SOURCE = (
    r"(?:(?:the|this|these|all|both|your|our) )?"
    r"(?:(?:given|provided|above|news|first|second|third|available|retrieved|search) ){0,3}"
    rf"(?:{'|'.join(sorted(SOURCE_NOUNS, reverse=True))})"
    r"(?: \d+(?:(?:,? and|,| &) (?:passage )?\d+){0,9})?(?: (?:provided|given|above))?"
)
_KIND = r"(?:doc(?:ument)?|source|ref(?:erence)?|context|passage|chunk|cite|citation)s?"
_NUMBERS = r"\^?\d{1,3}(?: ?(?:[,;–&-]|,? and) ?(?:" + _KIND + r" ?)?\^?\d{1,3}){0,30}"
_SEE = r"(?:see (?:also )?|from |(?:as )?per |according to |(?:as \w+|\w+ed|shown|seen|found) in )"
_PART = r"(?:pp?\.|ch\.|sec\.|para\.|§|(?:page|chapter|section|paragraph|line|step|table)s?)"
_PAGE = rf"(?:[,:]? {_PART} ?\d[\d.–-]*|: ?\d[\d–-]*)"
_AUTHOR = r"(?:(?:van|von|de|der|den|da|di|le) ){0,2}[A-ZÀ-ÞĀ-Ž](?:[^\W\d]|['’-]){1,30}"
_YEAR = r"(?:(?:1[89]|20)\d\d[a-h]?|n\.d\.)"

_BRACKETS = re.compile(
    r"\[\[[^\[\]]{1,200}\]\]|\[[^\[\]]{1,200}\]|\([^\[\]()]{1,200}\)|【[^【】]+】"
)
_NUMBERED = re.compile(rf"{_SEE}?({_KIND}[ _:#.-]*)?({_NUMBERS}){_PAGE}?", re.IGNORECASE)
_LABEL = re.compile(rf"{_SEE}?({_KIND}: ?)?(?:\d+(?::\d+)?†)?", re.IGNORECASE)
_SPOKEN_OF = re.compile(_SOURCE, re.IGNORECASE)
_FILE = re.compile(
    r"(?:[A-Z\d]\S* )*\S*\w\.(?i:pdf|txt|md|rst|html?|docx?|pptx?|xlsx?|csv|jsonl?)"
    rf"(?:#.*|, .*|{_PAGE})?|https?://\S+"
)
_AUTHOR_YEAR = re.compile(
    rf"(see |e\.g\.,? |cf\. )?((?:{_AUTHOR}(?:,? (?:& |and )?)){{1,6}}(?:et al\.?,? )?)"
    rf"({_YEAR}(?:, {_YEAR}){{0,5}})({_PAGE})?"
)
_IN_PROSE = re.compile(
    rf"\b(?:according to|per|based on|as \w+ in) ({_KIND} {_NUMBERS}|[\w/-]+\.[a-z]{{2,4}}\b)",
    re.IGNORECASE,
)
_CLOSING_LINK = re.compile(rf" ?\({LINK.pattern}\)|(?<=[.!?]) ?{LINK.pattern}\W*$")

# After one of these, the sentence needs what stands in the brackets.
_NEEDING = (
    AUXILIARIES
    | PREPOSITIONS
    | word_set(
        """
    a an the be been being not or and nor than like namely
    accept accepts accepted become becomes became contain contains contained equal equals get gets
    got give gives gave hold holds include includes output outputs print prints printed produce
    produces produced remain remains return returns returned returning show shows span spans take
    takes use uses yield yields yielded choose click enter pass press select set type
    array bounds coordinates index indices interval list range shape tuple value values vector
    """
    )
)
# These go with the marker after them: "According to [2], it rains."
_ATTRIBUTIONS = (
    *("according to", "based on", "as per", "see also", "see", "source:", "sources:", "reference:"),
    *(f"as {verb} in" for verb in ("stated", "mentioned", "noted", "described", "shown", "seen")),
)
_WORKS = ("handbook", "policy", "report", "guide", "manual", "section", "page", "faq")
# A name before a year that is no author's.
_TIMES = {*MONTHS, *PREPOSITIONS} | word_set(
    "spring summer autumn fall winter born died updated revised founded"
)
_MOST_SOURCES = 60  # a larger number in brackets is more likely a value


def without_markers(words: str, written: str, is_source: Callable[[str], object]) -> str:
    """`words` are what the sentence `written` says, without its markup."""
    for link in _CLOSING_LINK.finditer(written) if "](" in written else ():
        name = link[1] or link[2] or ""
        words = words.replace(f" ({name})", "") if link[1] else words.removesuffix(f" {name}")
    codes = " ".join(code[2] for code in CODE.finditer(written))
    kept, at = "", 0
    for (start, end), marker in _markers(words, is_source):
        if marker not in codes:
            kept, at = kept + words[at:start].rstrip(), end
            if kept.endswith("(") and words.startswith(")", at):
                kept, at = kept[:-1].rstrip(), at + 1
    rest = words[at:]
    if at and not kept:
        rest = rest.lstrip(", ")
        rest = rest[:1].upper() + rest[1:] if words[0].isupper() else rest
    words = " ".join((kept + rest).split())
    stop = words[-1] if words.endswith((".", "!", "?")) else ""
    return words.removesuffix(stop).rstrip(" ,") + stop


def cited_names(written: str) -> list[str]:
    """What a sentence may cite: its markers, its links, and other names in square brackets."""
    written = CODE.sub("code", written)
    words = written if written.isascii() and not any(map(written.count, "[(<")) else plain(written)
    marked = [marker.strip("[]()【】") for _, marker in _markers(words, lambda _: True)]
    marked += _IN_PROSE.findall(written)
    for link in LINK.finditer(written):
        marked += [link[1], link[0].partition("](")[2][:-1].partition(" ")[0]]
    return list(dict.fromkeys(name for each in marked for name in _names(each) if name))


def listed_source(written: str) -> tuple[str, str] | None:
    """The number and the name in an entry of the answer's own list of sources."""
    mark, _, name = written.lstrip("-*+•> ").partition(" ")
    number = mark.strip("[^]:.)*")
    is_entry = number != mark and number.isdecimal() and len(number) <= 3 and name.strip()
    return (number, name.strip()[:200]) if is_entry else None


def _markers(words: str, is_source: Callable[[str], object]) -> Iterator[tuple[Span, str]]:
    """Each marker, after the span that goes when it is taken off."""
    previous, was_marker = 0, False
    for found in _BRACKETS.finditer(words):
        start, end = found.span()
        before, after = words[max(previous, start - 60) : start], words[end : end + 60]
        # Brackets in a row are of one kind: "[1], [2]" or "[1, 2] and [3, 4]".
        is_in_row = previous > 0 and before.strip(" ,;") in ("", "and", "or", "-", "–")
        lead = _attribution(before)
        if is_in_row and was_marker:
            start, before = previous, "."
        elif lead:
            start, before = start - lead, "."
        elif is_in_row and words[previous - 1] == "]" and (before != " " or "," in found[0]):
            before = "and "
        else:
            before = words[max(0, start - 60) : start]
        if was_marker := _is_marker(found[0], before, after, is_source):
            yield (start, end), found[0]
        previous = end


def _attribution(before: str) -> int:
    """How long the words are that only lead to the marker. They must open their clause."""
    lowered = before.lower().rstrip()
    for words in _ATTRIBUTIONS:
        rest = lowered.removesuffix(words)
        if rest != lowered and (rest.rstrip()[-1:] in ",;(." or words.startswith(("acc", "as "))):
            return len(before) - len(rest.rstrip(" ,;"))
    return 0


def _is_marker(brackets: str, before: str, after: str, is_source: Callable[[str], object]) -> bool:
    inner, is_round = brackets.strip("[]()【】"), brackets[0] == "("
    if brackets[0] == "【" or (inner.startswith("^") and inner[1:].isalnum()):
        return True
    if numbered := _NUMBERED.fullmatch(inner):
        numbers = [number for run in _runs(numbered[2]) for number in run]
        if numbered[1]:
            return not is_round or max(numbers) <= _MOST_SOURCES
        return not is_round and _numbers_cite(numbers, before, after)
    if _is_author_year(inner, is_round and _may_be_a_fact(before)):
        return not _is_needed(before)
    label = _LABEL.match(inner)
    lead, name = (label[0], inner[label.end() :]) if label else ("", inner)
    is_file = all(_FILE.fullmatch(each.strip()) for each in name.split(";"))
    if label and label[1]:
        # "(source: well water)" is a fact, and "(Source: Staff Handbook)" a citation.
        is_title = lead.startswith(("Source", "Ref", "Cit", "Doc")) and name[:1].isupper()
        is_work = _SPOKEN_OF.match(name) or any(work in name.lower() for work in _WORKS)
        return bool(not is_round or is_file or is_title or is_work)
    if is_round and _SPOKEN_OF.fullmatch(name):
        return " " in inner
    is_last = not any(map(str.isalnum, after.partition("[")[0]))
    if is_round:
        return is_file and bool(lead or is_last)
    is_name = is_file or (is_last and any(map(str.isalpha, inner)) and is_source(inner))
    return bool(is_name) and not _is_needed(before)


def _numbers_cite(numbers: list[int], before: str, after: str) -> bool:
    """Whether numbers in square brackets are a citation, and no list, range or index."""
    last = before.rstrip()
    if last.endswith(tuple(".!?。”")) and not last.endswith(("e.g.", "i.e.")):
        return True
    if len(numbers) > 1:
        is_ascending = all(a < b for a, b in pairwise([0, *numbers]))
        is_subject = after[:1] == " " and after[1:2].islower() and numbers[0] > 9
        if not is_ascending or is_subject or not last or last.endswith(("|", "[")):
            return False
    word = before.rpartition(" ")[2]
    if word[-1:].isalpha() and (len(word) < 3 or "_" in word or "." in word or not numbers[0]):
        return False  # an index, as in x[1]
    if len(numbers) == 1 and word and (word[-1].isalnum() or word[-1] in ',;)"%'):
        return word.lower() not in _NEEDING
    return max(numbers) <= _MOST_SOURCES and not _is_needed(before)


def _is_needed(before: str) -> bool:
    last = before.rstrip().rpartition(" ")[2].lower()
    return last in _NEEDING or last.endswith((*"=:∈→<>+×[", "e.g.", "i.e.", "e.g.,", "i.e.,"))


def _may_be_a_fact(before: str) -> bool:
    """After a name, as in "the Olympics (Paris, 1924)", one name and a year say where and when."""
    return before.rstrip().rpartition(" ")[2][:1].isupper()


def _is_author_year(inner: str, may_be_a_fact: bool) -> bool:
    is_sure = not may_be_a_fact
    for part in inner.split(";"):
        if not (work := _AUTHOR_YEAR.fullmatch(part.strip())):
            return False
        names = work[2].lower().replace(",", " ").split()
        is_joint = not {"&", "and", "et"}.isdisjoint(names)
        if names[0] in _TIMES and "et" not in names and "&" not in names:
            return False
        is_sure |= bool(is_joint or work[1] == "see " or work[4] or not work[3][-1].isdigit())
    return is_sure


def _runs(numbers: str) -> list[list[int]]:
    """Reads "1, 3-5" as [[1], [3, 5]]."""
    ranges = numbers.replace("–", "-").replace(" -", "-").replace("- ", "-")
    bare = "".join(mark if mark.isdecimal() or mark == "-" else " " for mark in ranges)
    runs = ([int(number) for number in run.split("-") if number] for run in bare.split())
    return list(filter(None, runs))


def _names(marker: str) -> list[str]:
    if not (numbered := _NUMBERED.fullmatch(marker)):
        return [_LABEL.sub("", name.strip(), count=1) for name in marker.split(";")]
    numbers = [n for run in _runs(numbered[2]) for n in range(run[0], run[-1] + 1)[:21]]
    # A source may itself be called "doc2".
    is_a_name = len(numbers) == 1 and numbered[1]
    return [numbered[1] + numbered[2]] if is_a_name else list(map(str, numbers))

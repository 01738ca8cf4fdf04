"""The rules of doubt: what a claim's words show to be missing, whatever a small model says.

Words only lower support, and never ground a claim. `python -m benchmarks.doubts` switches each rule
off in turn, to show what it gains.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from fr_hpc.text.english import first_word, is_denial, verb_at, word_set, words
from fr_hpc.text.language import is_foreign
from fr_hpc.text.quantities import missing
from fr_hpc.text.sums import is_miscalculated
from fr_hpc.text.terms import term_set, terms
from fr_hpc.validation.roles import Pair, Probabilities

DOUBTED = 0.4  # what is left of the support

_IDENTIFIER = re.compile(
    r"(?<![\w-])--?[A-Za-z][\w-]*|\b[A-Za-z]\w*_\w+|\b[a-z]\w+(?:\.[a-z]\w+)+(?=\()"
    r"|\b[a-z]\w{2,}(?==\w)|\b[\w.-]+@[\w-]+(?:\.[\w-]+)+"
)
_ADDITION = re.compile(
    r"\b(?:including|such as|as well as|along with|plus|even (?:for|if|when|on|in|with\w*)"
    r"|except|provided that|as long as|unless)\b([^,;:.()]+)"
)
_ENTRY = re.compile(r"(?:^|(?<=[;:.] ))([^;:\n]{2,60}): (?=([^;:.]{1,200}))", re.MULTILINE)
_CONTRASTING = word_set("unlike only than except")
_UNCERTAIN = term_set("unknown unclear information specify specific mention provide stated listed")


class Doubt(NamedTuple):
    name: str
    applies: Callable[[Pair], bool]
    example: Pair
    counterexample: Pair


def asserted(claim: str) -> str:
    """A question that goes before its answer needs no proof, unless the answer is yes."""
    _, mark, reply = claim.partition("? ")
    return reply if mark and first_word(reply) != "yes" else claim


def _lacks_a_number(pair: Pair) -> bool:
    return bool(missing(asserted(pair.claim), pair.passage))


def _has_a_wrong_sum(pair: Pair) -> bool:
    """What the user said of themselves is a line of its own, after the document's words."""
    _, *added = pair.passage.split("\n")
    given = " ".join(line for line in added if line.startswith(("You ", "Your ")))
    return is_miscalculated(pair.claim, pair.passage, given)


def _lacks_an_identifier(pair: Pair) -> bool:
    if not any(mark in pair.claim for mark in (" -", "_", "=", "@", "(")):
        return False
    # A record's key "max_size" is read as "max size:".
    return any(
        not re.search(rf"(?<![\w-])(?:{name}(?![\w-])|{name.replace('_', ' ')}:)", pair.passage)
        for name in map(re.escape, _IDENTIFIER.findall(asserted(pair.claim)))
    )


def _lacks_an_addition(pair: Pair) -> bool:
    added = filter(None, map(term_set, _ADDITION.findall(asserted(pair.claim))))
    return any(each.isdisjoint(term_set(pair.passage)) for each in added)


def _only_mentions_the_answer(pair: Pair) -> bool:
    question, _, answer = pair.claim.rpartition("? ")
    if not question or verb_at(answer) is not None or any(map(str.isdigit, answer)):
        return False
    wanted = term_set(question)
    return bool(wanted) and wanted.isdisjoint(term_set(pair.passage))


def denied_fields(pair: Pair) -> Iterator[str]:
    """The fields and cells that say "no" or "unknown" of something that the claim asserts."""
    if ": no" not in pair.passage and ": unknown" not in pair.passage:
        return
    entries, joined = _entries(pair.passage), "".join(terms(pair.claim))
    denies = is_denial(pair.claim) or not _CONTRASTING.isdisjoint(words(pair.claim))
    hedges = not _UNCERTAIN.isdisjoint(term_set(pair.claim))
    for key, value in entries:
        # Where the key has another value too, only the model can tell which is meant.
        if value in ("no", "unknown") and {v for k, v in entries if k == key} == {value}:
            # Keys are spelled with and without spaces.
            name = "".join(terms(key)[-2:])
            if name and name in joined and not (denies if value == "no" else hedges):
                yield f"{key}: {value}."


def _stands_under_a_denial(pair: Pair) -> bool:
    claimed = term_set(pair.claim)
    shares = [
        (len(claimed & term_set(entry)), _is_a_denying_heading(label))
        for label, said in _entries(pair.passage)
        for entry in said.split(", ")[:1]
        if 2 * len(claimed & term_set(entry)) > len(term_set(entry))
    ]
    return bool(shares) and max(shares)[1] and not is_denial(pair.claim)


def _is_a_denying_heading(label: str) -> bool:
    """The model itself understands a whole clause, such as "Staff may not"."""
    return len(label.split()) <= 4 and is_denial(label) and verb_at(label) is None


@lru_cache(maxsize=256)
def _entries(passage: str) -> list[tuple[str, str]]:
    """Each heading, lead-in or key, with what follows it."""
    found = _ENTRY.findall(passage) if ": " in passage else []
    return [(label.rpartition(". ")[2], entry) for label, entry in found]


DOUBTS = (
    Doubt(
        "number",
        _lacks_a_number,
        Pair("The cap is $2,500.", "The cap is €2,500."),
        Pair("Notice is two weeks.", "Notice is 14 days."),
    ),
    Doubt(
        "wrong sum",
        _has_a_wrong_sum,
        Pair("Nodes: 6; GPUs each: 4; Cores: 32.", "It has 6 nodes of 4 GPUs each, so 32 GPUs."),
        Pair("Nodes: 6; GPUs each: 4; Cores: 24.", "It has 6 nodes of 4 GPUs each, so 24 GPUs."),
    ),
    Doubt(
        "identifier",
        _lacks_an_identifier,
        Pair("Pass --force or -t.", "Pass -f."),
        Pair("Oak. max size: 5.", "Its max_size is 5."),
    ),
    Doubt(
        "addition",
        _lacks_an_addition,
        Pair("Pets are insured.", "Pets are insured, including horses."),
        Pair("Pets such as a horse are insured.", "Pets are insured, including horses."),
    ),
    Doubt(
        "denied field",
        lambda pair: any(denied_fields(pair)),
        Pair("Ambience: upscale: no; casual: yes.", "It is casual and upscale."),
        Pair("Ambience: upscale: no; casual: yes.", "It is casual, not upscale."),
    ),
    Doubt(
        "denying heading",
        _stands_under_a_denial,
        Pair("Not covered: dental work.", "The plan pays for dental work."),
        Pair("Not covered: dental work.", "The plan doesn't pay for dental work."),
    ),
    Doubt(
        "mere mention",
        _only_mentions_the_answer,
        Pair("We spent a night in Oslo.", "Where is the head office? Oslo"),
        Pair("Our offices moved to Oslo.", "Where is the head office? Oslo"),
    ),
)


def doubts_about(pair: Pair) -> list[str]:
    """The names of the rules that apply."""
    return [doubt.name for doubt in DOUBTS if doubt.applies(pair)]


def with_doubt(answer: Probabilities) -> Probabilities:
    supports = DOUBTED * answer.supports
    return Probabilities(supports, answer.contradicts, 1 - supports - answer.contradicts)


def in_english_only(pair: Pair, answer: Probabilities) -> Probabilities:
    """Of another language, a model that knows only English is trusted on a quotation alone."""
    if answer.unrelated > 0.9 or not any(map(is_foreign, pair)):
        return answer
    passage, claim = (" ".join(words(text)) for text in pair)
    supports = answer.supports * (1 if claim in passage else DOUBTED)
    contradicts = DOUBTED * answer.contradicts
    return Probabilities(supports, contradicts, max(0.0, 1 - supports - contradicts))

"""The rules of doubt: what a claim's words show to be missing, whatever a small model says.

Words only lower support, and never ground a claim. `python -m benchmarks.doubts` switches each rule
off in turn, to show what it gains.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from fr_hpc.text.blocks import Span
from fr_hpc.text.english import WORD, first_word, is_denial, verb_at, word_set, words
from fr_hpc.text.language import is_foreign
from fr_hpc.text.quantities import missing, quantities, with_bound
from fr_hpc.text.sums import miscalculated
from fr_hpc.text.terms import term_set, terms
from fr_hpc.validation.results import Difference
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
    finds: Callable[[Pair], Iterable[Difference]]  # nothing, where the rule doesn't apply
    reason: str  # with the `words` that it finds, and what the passage says `instead`
    example: Pair
    counterexample: Pair


def asserted(claim: str) -> str:
    """A question that goes before its answer needs no proof, unless the answer is yes."""
    _, mark, reply = claim.partition("? ")
    return reply if mark and first_word(reply) != "yes" else claim


def _span_of(words: str, claim: str) -> Span:
    """Their last place, which is in the reply where a question goes before it."""
    start = claim.rfind(words)
    return start, start + len(words)


def lacking_numbers(pair: Pair) -> Iterator[Difference]:
    said = asserted(pair.claim)
    shift = len(pair.claim) - len(said)
    for amount in missing(said, pair.passage):
        # Where the passage has the number itself, the fault is in its bound.
        is_there = any(each.number == amount.number for each in quantities(pair.passage))
        start, end = with_bound(said, amount) if is_there else amount.span
        yield Difference((shift + start, shift + end))


def _wrong_sums(pair: Pair) -> Iterator[Difference]:
    """What the user said of themselves is a line of its own, after the document's words."""
    _, *added = pair.passage.split("\n")
    given = " ".join(line for line in added if line.startswith(("You ", "Your ")))
    if result := miscalculated(pair.claim, pair.passage, given):
        yield Difference(result.span)


def _lacking_identifiers(pair: Pair) -> Iterator[Difference]:
    may_have_one = any(mark in pair.claim for mark in (" -", "_", "=", "@", "("))
    for written in _IDENTIFIER.findall(asserted(pair.claim)) if may_have_one else ():
        name = re.escape(written)
        # A record's key "max_size" is read as "max size:".
        if not re.search(rf"(?<![\w-])(?:{name}(?![\w-])|{name.replace('_', ' ')}:)", pair.passage):
            yield Difference(_span_of(written, pair.claim))


def _lacking_additions(pair: Pair) -> Iterator[Difference]:
    for added in _ADDITION.findall(asserted(pair.claim)):
        if (own := term_set(added)) and own.isdisjoint(term_set(pair.passage)):
            yield Difference(_span_of(added.strip(), pair.claim))


def _mere_mentions(pair: Pair) -> Iterator[Difference]:
    question, _, answer = pair.claim.rpartition("? ")
    if question and verb_at(answer) is None and not any(map(str.isdigit, answer)):
        wanted = term_set(question)
        if wanted and wanted.isdisjoint(term_set(pair.passage)):
            yield Difference(_span_of(answer.rstrip(".!"), pair.claim))


def denied_fields(pair: Pair) -> Iterator[Difference]:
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
                yield Difference(_spelling(name, pair.claim), f"{key}: {value}")


def _spelling(name: str, claim: str) -> Span:
    """Where the claim has the words whose stems, run together, hold `name`."""
    letters = [word.span() for word in WORD.finditer(claim) for _ in "".join(terms(word[0]))]
    at = "".join(stem for word in WORD.findall(claim) for stem in terms(word)).find(name)
    return (letters[at][0], letters[at + len(name) - 1][1]) if at >= 0 else (0, len(claim))


def _denying_headings(pair: Pair) -> Iterator[Difference]:
    claimed = term_set(pair.claim)
    shares = [
        (len(claimed & term_set(entry)), _is_a_denying_heading(label), label)
        for label, said in _entries(pair.passage)
        for entry in said.split(", ")[:1]
        if 2 * len(claimed & term_set(entry)) > len(term_set(entry))
    ]
    if shares and max(shares)[1] and not is_denial(pair.claim):
        yield Difference((0, len(pair.claim)), max(shares)[2])


def _is_a_denying_heading(label: str) -> bool:
    """The model itself understands a whole clause, such as "Staff may not"."""
    return len(label.split()) <= 4 and is_denial(label) and verb_at(label) is None


@lru_cache(maxsize=256)
def _entries(passage: str) -> list[tuple[str, str]]:
    """Each heading, lead-in or key, with what follows it."""
    found = _ENTRY.findall(passage) if ": " in passage else []
    return [(label.rpartition(". ")[2], entry) for label, entry in found]


# Where several apply, the first gives the reason.
DOUBTS = (
    Doubt(
        "wrong sum",
        _wrong_sums,
        "Its own figures don't come to {words}.",
        Pair("Nodes: 6; GPUs each: 4; Cores: 32.", "It has 6 nodes of 4 GPUs each, so 32 GPUs."),
        Pair("Nodes: 6; GPUs each: 4; Cores: 24.", "It has 6 nodes of 4 GPUs each, so 24 GPUs."),
    ),
    Doubt(
        "number",
        lacking_numbers,
        "{words} {are} not in the passage.",
        Pair("The cap is $2,500.", "The cap is €2,500."),
        Pair("Notice is two weeks.", "Notice is 14 days."),
    ),
    Doubt(
        "identifier",
        _lacking_identifiers,
        "{words} {are} not in the passage.",
        Pair("Pass --force or -t.", "Pass -f."),
        Pair("Oak. max size: 5.", "Its max_size is 5."),
    ),
    Doubt(
        "addition",
        _lacking_additions,
        "The passage says nothing of {words}.",
        Pair("Pets are insured.", "Pets are insured, including horses."),
        Pair("Pets such as a horse are insured.", "Pets are insured, including horses."),
    ),
    Doubt(
        "denied field",
        denied_fields,
        "The passage says {instead}.",
        Pair("Ambience: upscale: no; casual: yes.", "It is casual and upscale."),
        Pair("Ambience: upscale: no; casual: yes.", "It is casual, not upscale."),
    ),
    Doubt(
        "denying heading",
        _denying_headings,
        "The passage has this under {instead}.",
        Pair("Not covered: dental work.", "The plan pays for dental work."),
        Pair("Not covered: dental work.", "The plan doesn't pay for dental work."),
    ),
    Doubt(
        "mere mention",
        _mere_mentions,
        "The passage mentions {words}, but nothing of the question.",
        Pair("We spent a night in Oslo.", "Where is the head office? Oslo"),
        Pair("Our offices moved to Oslo.", "Where is the head office? Oslo"),
    ),
)


def doubts_about(pair: Pair) -> list[str]:
    """The names of the rules that apply."""
    return [doubt.name for doubt in DOUBTS if any(doubt.finds(pair))]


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

"""One sentence on why a claim is flagged, from what its evidence has kept of the decision."""

from collections.abc import Sequence

from fr_hpc.text.markup import one_line
from fr_hpc.text.terms import term_set
from fr_hpc.validation.judges.doubts import DOUBTS
from fr_hpc.validation.results import ClaimResult, Evidence
from fr_hpc.validation.settings import CheckSettings

LONGEST_QUOTED, MOST_LISTED = 80, 4
WORTH_A_MENTION = 0.3  # a probability, or the share of a claim's words that a passage has

NOTHING_FOUND = "Nothing was found on this."
BY_DOUBT = {doubt.name: doubt.reason for doubt in DOUBTS} | {
    "pronoun": "The passage says this of something else than the pronoun points to.",
    "other column": "The passage says this of something else than the question asks about.",
    "two tables": "It joins rows of two tables that nothing ties together.",
    "missing words": "The judge accepts it, but the passage lacks {words}.",
    "other language": "The judge knows only English, and this or its evidence is not English.",
}


def deciding_doubt(evidence: Evidence) -> str:
    """The rule that overruled the judge. Only a denied field can also speak against a claim."""
    rules = (
        name for name in evidence.doubts if name == "denied field" or not evidence.leans_against
    )
    return next(rules, "")


def reason_for(result: ClaimResult, unsupportive: Sequence[str], settings: CheckSettings) -> str:
    """`unsupportive` are the cited sources that don't support the claim."""
    if result.grounded:
        verb = "doesn't" if len(unsupportive) == 1 else "don't"
        is_joint = result.source_id in unsupportive
        other = "the sources do together" if is_joint else f"{result.source_id} does"
        return one_line(
            f"It cites {_listed(unsupportive)}, which {verb} support it, though {other}."
        )
    if not (evidence := result.closest):
        return NOTHING_FOUND
    faulty = [result.claim[slice(*each.span)] for each in evidence.differences]
    own, theirs = _quoted(faulty, [each.instead for each in evidence.differences if each.instead])
    if (wording := BY_DOUBT.get(deciding_doubt(evidence))) and (own or "{" not in wording):
        verb = "is" if len(set(own)) == 1 else "are"
        return wording.format(words=_listed(own), instead=_listed(theirs), are=verb)
    if theirs and set(theirs) == set(own):
        return f"The passage has {_listed(own)} the other way round."
    if theirs:
        return f"The passage says {_listed(theirs)}, not {_listed(own)}."
    if result.contradiction:
        return f"The passage contradicts {_listed(own) or 'this'}."
    if evidence.leans_against:
        against = f"The passage speaks against {_listed(own) or 'this'}"
        if evidence.contradicts >= settings.min_contradiction_score:
            return f"{against}, but doesn't name what the claim is about."
        short = _short_of(evidence.contradicts, settings.min_contradiction_score)
        return f"{against}, but too weakly to contradict it: {short}."
    if own:
        return f"The passage supports the rest, but not {_listed(own)}."
    return _falling_short(result.claim, evidence, settings)


def _falling_short(claim: str, evidence: Evidence, settings: CheckSettings) -> str:
    if WORTH_A_MENTION <= evidence.supports < settings.min_grounding_score:
        short = _short_of(evidence.supports, settings.min_grounding_score)
        return f"The passage supports this too weakly: {short}."
    claimed = term_set(claim)
    if len(claimed & term_set(evidence.passage)) > WORTH_A_MENTION * len(claimed):
        return "The closest passage doesn't support this."
    return NOTHING_FOUND


def _short_of(chance: float, least: float) -> str:
    """Rounded down, so that it never reads as the threshold itself."""
    return f"{int(100 * chance) / 100:.2f}, where {least:g} is needed"


def _quoted(*sides: list[str]) -> list[list[str]]:
    """Figures such as "80 hours" stand out without quotation marks, where all are figures."""
    every = [words for side in sides for words in side]
    are_figures = all(w.lstrip("$€£")[:1].isdigit() and len(w.split()) <= 2 for w in every)
    mark = "" if are_figures else '"'
    return [[mark + _shortened(words) + mark for words in side] for side in sides]


def _shortened(words: str) -> str:
    words = one_line(words)
    return (
        words if len(words) <= LONGEST_QUOTED else words[:LONGEST_QUOTED].rsplit(" ", 1)[0] + " …"
    )


def _listed(entries: Sequence[str]) -> str:
    entries = list(dict.fromkeys(entries))
    if len(entries) > MOST_LISTED:
        entries[MOST_LISTED - 1 :] = [f"{len(entries) - MOST_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(entries[:-1]), *entries[-1:]]))

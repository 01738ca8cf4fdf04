"""Claims that come with a text, tied to the sentences that they came from."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from fr_hpc.text.terms import term_set
from fr_hpc.text.units import Structure
from fr_hpc.validation.roles import Claim

COMMON_WORD_SENTENCES = 200


def locate(claims: Sequence[str | Claim], text: Structure) -> list[Claim]:
    """Tie each given claim to the sentence that holds most of its words, if one holds a third."""
    if all(isinstance(claim, Claim) for claim in claims):
        return [claim for claim in claims if isinstance(claim, Claim)]
    units = text.units()
    verbatim = {text.text[slice(*unit.span)]: unit.span for unit in reversed(units)}
    holders = defaultdict(list)
    for unit in units:
        for term in term_set(unit.text):
            holders[term].append(unit.span)

    def place(claim: str) -> Claim:
        if claim in verbatim:
            return Claim(claim, verbatim[claim])
        wanted = term_set(claim)
        # A word that is everywhere tells nothing, and would make the time quadratic.
        shared = Counter(span for term in wanted for span in holders[term][:COMMON_WORD_SENTENCES])
        best = max(sorted(shared), key=shared.__getitem__, default=None)
        return Claim(claim, best if best and 3 * shared[best] >= len(wanted) else None)

    return [claim if isinstance(claim, Claim) else place(claim) for claim in claims]

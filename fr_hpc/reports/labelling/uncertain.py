"""The claims whose labels would teach a trained judge most."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from fr_hpc.errors import UsageError
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.labelling.labels import checksum, uncertain_checksum
from fr_hpc.reports.labelling.sample import Drawn, drawn, first_tickets
from fr_hpc.tasks.factcheck.options import read_options
from fr_hpc.validation.results import ClaimResult
from fr_hpc.validation.settings import CheckSettings

# A larger run gives this many answers to choose from, so that memory doesn't grow with it.
POOL = 50_000
_WORTH = attrgetter("worth")


@dataclass(slots=True)
class _Candidate:
    worth: float
    why: str
    answer: str
    source: int
    place: tuple[int, int, int]  # its run, its row's offset, and its position among the claims


def pick(runs: Sequence[Finished], size: int, seed: int) -> list[Drawn]:
    """A larger `size` picks these claims and more."""
    claims = list(_candidates(runs, seed))
    # To spread the picks, a claim is worth less for each better one of its answer, source or kind.
    for group, power in (("answer", 1), ("source", 0.5), ("why", 0.5)):
        seen: Counter[object] = Counter()
        for claim in sorted(claims, key=_WORTH, reverse=True):
            seen[getattr(claim, group)] += 1
            claim.worth /= seen[getattr(claim, group)] ** power
    sample: dict[str, Drawn] = {}
    for claim in heapq.nlargest(size, claims, key=_WORTH):
        run, offset, at = claim.place
        (row,) = runs[run].rows_at([offset])
        key = uncertain_checksum(row)
        answer = sample.setdefault(
            key, drawn(runs, runs[run], row)._replace(checksum=key, asked=())
        )
        sample[key] = answer._replace(asked=sorted([*answer.asked, at]))
    if not sample:
        raise UsageError("No claim of this run has a passage, so none could teach a judge.")
    return list(sample.values())


def _candidates(runs: Sequence[Finished], seed: int) -> Iterable[_Candidate]:
    """One for each wording of a claim. Its hash stands for a text, to save memory."""
    best: dict[int, _Candidate] = {}
    verdicts: dict[int, bool] = {}
    for run, results in enumerate(runs):
        offsets = sorted(offset for _, offset in first_tickets(results, POOL, seed))
        settings = read_options(results.run.job)
        for offset, row in zip(offsets, results.rows_at(offsets), strict=True):
            answer = checksum(row)
            for at, claim in enumerate(row.claims):
                if not claim.evidence:
                    continue
                worth, why = _worth(claim, settings)
                if (
                    verdicts.setdefault(hash((answer, claim.claim)), claim.grounded)
                    != claim.grounded
                ):
                    worth, why = 1 + worth, "judges disagree"
                near = min(claim.evidence, key=lambda each: each.unrelated)
                # Every record may call its own passage "context-1".
                source = hash(near.passage if near.scope == "contexts" else near.source_id)
                found = _Candidate(worth, why, answer, source, (run, offset, at))
                words = hash(tuple(claim.claim.casefold().split()))
                best[words] = max(best.get(words, found), found, key=_WORTH)
    return best.values()


def _worth(claim: ClaimResult, settings: CheckSettings) -> tuple[float, str]:
    """From 0 to 1. A doubt about support counts most, since that decides whether it is flagged."""
    least, evidence = settings.min_grounding_score, claim.evidence
    supports, contradicts = max(e.supports for e in evidence), max(e.contradicts for e in evidence)
    is_overruled = any(e.doubts and e.raw and e.raw[0] >= least for e in evidence)
    return max(
        (_nearness(supports, least), "support"),
        (0.5 * _nearness(contradicts, settings.min_contradiction_score), "contradiction"),
        (0.7 * (is_overruled and not claim.grounded), "rules disagree"),
    )


def _nearness(chance: float, threshold: float) -> float:
    """The ratio of their odds, since a judge's numbers crowd at 0 and 1."""
    low, high = sorted((chance * (1 - threshold), threshold * (1 - chance)))
    return low / high if high else 1.0

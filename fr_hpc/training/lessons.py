"""From labelled claims to the pairs of passage and claim that a judge is trained on."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fr_hpc.training.answers import LabelledAnswer
from fr_hpc.training.split import Split
from fr_hpc.validation.fit import unfitted
from fr_hpc.validation.results import ClaimResult, Evidence
from fr_hpc.validation.roles import Claim, Probabilities
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.verdicts import decide

# Most claims are true, and a judge that learned that would pass everything. So the commonest class
# is cut to this many times all others, and a rarer one weighs up to this many times more.
MOST_IMBALANCE = 3
# Pairs of a claim with another source's passage, lest the judge learn to go by the claim alone.
STRANGERS_SHARE = 0.1

_CERTAIN = {
    "supports": Probabilities(1, 0, 0),
    "contradicts": Probabilities(0, 1, 0),
    "unrelated": Probabilities(0, 0, 1),
}


class Lesson(NamedTuple):
    passage: str
    claim: str
    answer: Probabilities
    weight: float = 1.0


class _Found(NamedTuple):
    label: str
    group: str
    lesson: Lesson


def lessons_from(
    split: Split, teacher: str | None, settings: Sequence[CheckSettings], seed: int
) -> list[Lesson]:
    """`settings` are those of each run, by which the `teacher` gave its verdicts."""
    found: dict[tuple[str, str], _Found] = {}
    for answer in split.learned:
        for claim, label in zip(answer.claims, answer.labels, strict=True):
            taught = (
                _as_judged(claim, teacher, settings[answer.run])
                if teacher
                else _as_labelled(claim, label, answer)
            )
            for evidence, verdict, target in taught:
                if split.is_unseen(answer, evidence):
                    lesson = Lesson(evidence.passage, claim.claim, target)
                    found.setdefault(lesson[:2], _Found(verdict, answer.group, lesson))
    draw = random.Random(seed)
    chosen = _without_surplus(draw.sample(list(found.values()), len(found)))
    counts = Counter(each.label for each in chosen)
    weights = {
        label: min(max(counts.values()) / count, MOST_IMBALANCE) for label, count in counts.items()
    }
    lessons = [each.lesson._replace(weight=weights[each.label]) for each in chosen]
    for one, other in zip(chosen[: int(STRANGERS_SHARE * len(chosen))], chosen[::-1], strict=False):
        pair = other.lesson.passage, one.lesson.claim
        if one.group != other.group and pair not in found:
            lessons.append(Lesson(*pair, _CERTAIN["unrelated"]))
    return lessons


def _as_labelled(
    claim: ClaimResult, label: str, answer: LabelledAnswer
) -> Iterator[tuple[Evidence, str, Probabilities]]:
    """A label is about a claim, so it goes to the one passage that it most likely speaks of."""
    evidence = claim.evidence
    if label in ("supports", "contradicts") and answer.gold_sources:
        # Where the search missed the evidence, the label would teach the judge to guess.
        evidence = [each for each in evidence if each.source_id in answer.gold_sources]

    def fitness(each: Evidence) -> tuple[bool, bool, float]:
        raw = each.raw or unfitted(each)
        chance = getattr(raw, label) if label in ("supports", "contradicts") else 1 - raw.unrelated
        return raw.supports > 0.5, each.scope == claim.evidence[0].scope, chance

    if best := max(evidence, key=fitness, default=None):
        # "Unsupported" doesn't say which way, so the run's judge is believed in that.
        _, against, neither = (max(chance, 1e-3) for chance in unfitted(best))
        either = Probabilities(0, against / (against + neither), neither / (against + neither))
        yield best, label, _CERTAIN.get(label, either)


def _as_judged(
    claim: ClaimResult, teacher: str, settings: CheckSettings
) -> Iterator[tuple[Evidence, str, Probabilities]]:
    """Halfway between its verdict on a passage and its probabilities, which tell how sure it is."""
    for each in claim.evidence:
        if each.judge == teacher:
            verdict = decide(Claim("", None), "", [each], settings).polarity.value
            own = each.supports, each.contradicts, each.unrelated
            halfway = ((a + b) / 2 for a, b in zip(_CERTAIN[verdict], own, strict=True))
            yield each, verdict, Probabilities(*halfway)


def _without_surplus(found: list[_Found]) -> list[_Found]:
    counts, taken = Counter(each.label for each in found), Counter[str]()
    chosen = []
    for each in found:
        taken[each.label] += 1
        if taken[each.label] <= MOST_IMBALANCE * (len(found) - counts[each.label]):
            chosen.append(each)
    return chosen

"""Score result rows against the gold labels that their records carry."""

from array import array
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from fr_hpc.reports.bootstrap import Figure, Floats, Tally, ratio, share
from fr_hpc.reports.scoring.gold import CLAIM_LABELS, Gold, Labels
from fr_hpc.tasks.factcheck.rows import ResultRow
from fr_hpc.validation.results import ClaimResult
from fr_hpc.validation.roles import Claim
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.verdicts import decide

THRESHOLD_SETTINGS = ("min_grounding_score", "min_contradiction_score")
THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)

_GOLD = list(CLAIM_LABELS)
_SUPPORTS, _CONTRADICTS, _UNRELATED, _UNSUPPORTED = range(4)
_VERDICTS = _GOLD[:_UNSUPPORTED]
_BINS = 10
_MAX_RANKS = 20_000


class ClaimFigures(msgspec.Struct):
    confusion: dict[str, dict[str, int]]  # gold label, then verdict
    macro_f1: Figure
    balanced_accuracy: Figure  # of supported or not, which is fair to a two-way judge
    false_contradictions: Figure  # of the claims not labelled contradicted, those called so
    false_support: Figure  # of those not labelled supported, those called so


class AnswerFigures(msgspec.Struct):
    """An answer is flagged when some claim of it isn't grounded."""

    confusion: dict[str, dict[str, int]]
    balanced_accuracy: Figure
    f1: Figure


class RankedAnswerFigures(AnswerFigures):
    auroc: Figure  # of `overall_score`, which should be lower where there is a hallucination


class Bin(msgspec.Struct):
    low: float
    high: float
    mean_probability: float
    supported: Figure


class CalibrationFigures(msgspec.Struct):
    """Of each claim's best probability of support, against whether it is labelled supported."""

    expected_error: Figure
    brier: Figure
    bins: list[Bin]


class SourceFigures(msgspec.Struct):
    recall: Figure  # of the gold sources, those that the judge was shown
    cited: Figure  # those that decided a verdict


class Threshold(msgspec.Struct):
    setting: str
    value: float
    is_current: bool
    claims: ClaimFigures | None
    answers: AnswerFigures | None


class Accuracy(msgspec.Struct):
    """A part is None where no record has its labels."""

    records: int
    scored: int
    errors: int  # error rows, which are in no figure
    unlabelled: int
    misaligned: int  # records with more or fewer labels than claims; those labels aren't used
    claims: ClaimFigures | None
    calibration: CalibrationFigures | None
    sources: SourceFigures | None
    answers: RankedAnswerFigures | None
    thresholds: list[Threshold]


def score(
    rows: Iterable[ResultRow], gold: Gold | None = None, settings: CheckSettings | None = None
) -> Accuracy:
    """Score rows of results.jsonl. Given the run's `settings`, also try other thresholds."""
    scorer, gold = Scorer(settings), gold or Gold()
    for row in rows:
        scorer.add(row, gold.of_row(row))
    return scorer.finish()


class Scorer:
    def __init__(self, settings: CheckSettings | None = None) -> None:
        self._settings = settings
        self._others = [
            (name, replace(settings, **{name: value}))
            for name in THRESHOLD_SETTINGS
            if settings is not None
            for value in sorted({*THRESHOLDS, getattr(settings, name)})
        ]
        rules = 1 + len(self._others)  # the stored verdicts come first
        self._layout = np.dtype(
            [
                ("claims", float, (rules, len(_GOLD), len(_VERDICTS))),
                ("answers", float, (rules, 2, 2)),  # hallucinated, flagged
                ("bins", float, (_BINS, 4)),  # claims, probability, supported, squared error
                ("sources", float, (3,)),  # gold, judged, cited
            ]
        )
        self._tally = Tally(self._layout.itemsize // 8)
        self._ranked = array("d")  # score, hallucinated and group of each labelled answer
        self._records = self._errors = self._misaligned = 0

    def add(self, row: ResultRow, labels: Labels) -> None:
        self._records += 1
        if not row.ok:
            self._errors += 1
            return
        claims = row.claims
        if any(labels.claims) and len(labels.claims) != len(claims):
            self._misaligned += 1
            labels = labels._replace(claims=[])
        if any(labels.claims) or labels.sources or labels.hallucinated is not None:
            group = self._tally.add(self._sums(labels, claims))
            if labels.hallucinated is not None:
                self._ranked.extend((row.overall_score, labels.hallucinated, group))

    def _sums(self, labels: Labels, claims: Sequence[ClaimResult]) -> Floats:
        sums = np.zeros(1, self._layout)
        by_claim, by_answer, bins, sources = sums[0]
        labelled = [(at, _GOLD.index(label)) for at, label in enumerate(labels.claims) if label]
        for rule, verdicts in enumerate(self._verdicts(claims)):
            for at, label in labelled:
                by_claim[rule, label, verdicts[at]] += 1
            if labels.hallucinated is not None:
                flagged = any(verdict != _SUPPORTS for verdict in verdicts)
                by_answer[rule, int(labels.hallucinated), int(flagged)] += 1
        for at, label in labelled:
            chance = max((item.supports for item in claims[at].evidence), default=0.0)
            true = label == _SUPPORTS
            bins[min(int(chance * _BINS), _BINS - 1)] += (1, chance, true, (chance - true) ** 2)
        judged = {item.source_id for claim in claims for item in claim.evidence}
        cited = {claim.source_id for claim in claims}
        sources += (len(labels.sources), len(labels.sources & judged), len(labels.sources & cited))
        return sums.view(float)

    def _verdicts(self, claims: Sequence[ClaimResult]) -> Iterable[list[int]]:
        yield [_VERDICTS.index(claim.polarity) for claim in claims]
        for _, settings in self._others:
            again = (decide(Claim("", None), "", claim.evidence, settings) for claim in claims)
            yield [_VERDICTS.index(claim.polarity) for claim in again]

    def finish(self) -> Accuracy:
        draws, flat = self._tally.resample()
        totals, records = flat.view(self._layout)[:, 0], self._tally.records
        answers = _answer_figures(totals["answers"][:, 0])
        gold, *found = totals["sources"].T
        thresholds = [
            Threshold(
                name,
                getattr(settings, name),
                settings == self._settings,
                _claim_figures(totals["claims"][:, rule], records),
                _answer_figures(totals["answers"][:, rule]),
            )
            for rule, (name, settings) in enumerate(self._others, 1)
        ]
        auroc = _auroc(np.array(self._ranked), draws)
        return Accuracy(
            records=self._records,
            scored=self._tally.records,
            errors=self._errors,
            unlabelled=self._records - self._errors - self._tally.records,
            misaligned=self._misaligned,
            claims=_claim_figures(totals["claims"][:, 0], records),
            calibration=_calibration(totals["bins"], records),
            sources=SourceFigures(*(share(n, gold, records) for n in found)) if gold[0] else None,
            answers=RankedAnswerFigures(**asdict(answers), auroc=auroc) if answers else None,
            thresholds=[each for each in thresholds if each.claims or each.answers],
        )


# Each array below has the resamples on its first axis, with the real sample first.


def _two_way(matrix: Floats) -> Floats:
    """Supported against all the rest."""
    return np.add.reduceat(np.add.reduceat(matrix, [0, 1], axis=1), [0, 1], axis=2)


def _classes(matrix: Floats) -> Floats:
    return _two_way(matrix) if matrix[0, _UNSUPPORTED].any() else matrix[:, :_UNSUPPORTED]


def macro_f1(matrix: Floats, *, of_labelled: bool = False) -> Floats:
    """From the counts of claims by their label, then their verdict."""
    classes = _classes(matrix)
    f1 = ratio(2 * classes.diagonal(axis1=1, axis2=2), classes.sum(1) + classes.sum(2))
    f1 = f1[:, classes[0].sum(1) > 0] if of_labelled else f1
    return ratio(np.nansum(f1, axis=1), np.isfinite(f1).sum(1))


def _claim_figures(matrix: Floats, records: int) -> ClaimFigures | None:
    if not (n := matrix[0].sum()):
        return None
    is_two_way = matrix[0, _UNSUPPORTED].any()

    def wrongly(verdict: int, labels: list[int]) -> Figure:
        return share(matrix[:, labels, verdict].sum(1), matrix[:, labels].sum((1, 2)), records)

    return ClaimFigures(
        confusion=_named(matrix[0], _GOLD if is_two_way else _VERDICTS, _VERDICTS),
        macro_f1=Figure.of(macro_f1(matrix), n, min(records, _rarest(_classes(matrix)[0]))),
        balanced_accuracy=_balanced_accuracy(_two_way(matrix), records),
        false_contradictions=wrongly(_CONTRADICTS, [_SUPPORTS, _UNRELATED]),
        false_support=wrongly(_SUPPORTS, [_CONTRADICTS, _UNRELATED, _UNSUPPORTED]),
    )


def _answer_figures(matrix: Floats) -> AnswerFigures | None:
    if not (n := matrix[0].sum()):
        return None
    f1 = ratio(2 * matrix[:, 1, 1], matrix[:, 1].sum(1) + matrix[:, :, 1].sum(1))
    confusion = _named(matrix[0], ["faithful", "hallucinated"], ["passed", "flagged"])
    return AnswerFigures(
        confusion, _balanced_accuracy(matrix, n), Figure.of(f1, n, _rarest(matrix[0]))
    )


def _balanced_accuracy(matrix: Floats, records: float) -> Figure:
    recalls = ratio(matrix.diagonal(axis1=1, axis2=2), matrix.sum(2))
    return Figure.of(recalls.mean(1), matrix[0].sum(), min(records, _rarest(matrix[0])))


def _rarest(confusion: Floats) -> float:
    """How often the rarest label occurs. A measure over all classes rests on that."""
    return float(min(filter(None, confusion.sum(1))))


def _auroc(ranked: Floats, draws: Floats) -> Figure:
    answers, hallucinated = len(ranked[1::3]), ranked[1::3].sum()
    return Figure.of(aurocs(ranked, draws), answers, min(hallucinated, answers - hallucinated))


def aurocs(ranked: Floats, draws: Floats) -> Floats:
    """`ranked` has each answer's score, whether it holds a hallucination, and its group."""
    scores, hallucinated, groups = ranked.reshape(-1, 3).T
    distinct, ranks = np.unique(scores, return_inverse=True)
    # Merging neighbours among very many scores keeps a big run quick, and hardly moves the figure.
    levels = min(len(distinct), _MAX_RANKS)
    ranks = ranks * levels // max(len(distinct), 1)
    cells, groups = 2 * ranks + hallucinated.astype(int), groups.astype(int)
    ordered, pairs = np.zeros((2, len(draws)))
    for resample, weights in enumerate(draws):
        good, bad = np.bincount(cells, weights[groups], 2 * levels).reshape(-1, 2).T
        ordered[resample] = good @ (bad.cumsum() - bad / 2)  # a tie counts half
        pairs[resample] = good.sum() * bad.sum()
    return ratio(ordered, pairs)


def _calibration(bins: Floats, records: int) -> CalibrationFigures | None:
    claims, probability, supported, squared_error = np.moveaxis(bins, 2, 0)
    if not claims[0].any():
        return None
    means = ratio(probability[0], claims[0]).tolist()
    return CalibrationFigures(
        expected_error=share(np.abs(probability - supported).sum(1), claims.sum(1), records),
        brier=share(squared_error.sum(1), claims.sum(1), records),
        bins=[
            Bin(
                at / _BINS,
                (at + 1) / _BINS,
                means[at],
                share(supported[:, at], claims[:, at], records),
            )
            for at in range(_BINS)
            if claims[0, at]
        ],
    )


def _named(matrix: Floats, rows: list[str], columns: list[str]) -> dict[str, dict[str, int]]:
    counts = matrix.astype(int).tolist()
    return {row: dict(zip(columns, counts[at], strict=True)) for at, row in enumerate(rows)}

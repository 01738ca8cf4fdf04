import random

import pytest
from sklearn import metrics

from fr_hpc.errors import InputError, SettingsError
from fr_hpc.reports import bootstrap
from fr_hpc.reports.scoring import accuracy
from fr_hpc.reports.scoring.gold import Gold
from fr_hpc.tasks.factcheck.rows import ResultRow
from tests.reports.rows import CONTRADICTED, SETTINGS, SUPPORTED, UNRELATED, error_row, result_row

LABELS = ["supports", "contradicts", "unrelated"]


def score(rows, *more, **named):
    return accuracy.score(map(ResultRow.from_dict, rows), *more, **named)


def random_rows(count):
    chance = random.Random(1)
    for id in range(count):
        labels = chance.choices(LABELS, k=chance.randint(1, 4))
        supports = [chance.betavariate(4 if label == "supports" else 1, 1) for label in labels]
        judged = [(p, (1 - p) * chance.random() ** 0.2) for p in supports]
        yield result_row(id, judged, gold_labels=labels, gold_hallucinated=labels[0] != "supports")


def test_figures_agree_with_scikit_learn():
    rows = list(random_rows(300))
    found = score(rows)
    gold = [label for row in rows for label in row["input"]["gold_labels"]]
    claims = [claim for row in rows for claim in row["claims"]]
    called = [claim["polarity"] for claim in claims]
    matrix = metrics.confusion_matrix(gold, called, labels=LABELS)
    assert [list(row.values()) for row in found.claims.confusion.values()] == matrix.tolist()
    assert found.claims.macro_f1.value == pytest.approx(
        metrics.f1_score(gold, called, average="macro")
    )
    assert found.claims.false_support.value == matrix[1:, 0].sum() / matrix[1:].sum()
    assert found.claims.false_contradictions.value == matrix[::2, 1].sum() / matrix[::2].sum()
    assert found.claims.false_contradictions.n == matrix[::2].sum()
    chances = [claim["evidence"][0]["supports"] for claim in claims]
    assert found.calibration.brier.value == pytest.approx(
        metrics.brier_score_loss([label == "supports" for label in gold], chances)
    )

    wrong = [row["input"]["gold_hallucinated"] for row in rows]
    flagged = [not all(claim["grounded"] for claim in row["claims"]) for row in rows]
    answers = found.answers
    assert answers.balanced_accuracy.value == pytest.approx(
        metrics.balanced_accuracy_score(wrong, flagged)
    )
    assert answers.f1.value == pytest.approx(metrics.f1_score(wrong, flagged))
    assert answers.auroc.value == pytest.approx(
        metrics.roc_auc_score(wrong, [-row["overall_score"] for row in rows])
    )
    assert answers.auroc.low < answers.auroc.value < answers.auroc.high
    assert score(rows) == found


def test_intervals_resample_records_so_repeated_claims_add_no_certainty():
    def width(copies):
        rows = (
            result_row(n, [[SUPPORTED, UNRELATED][n % 2]] * copies, gold_labels=["nei"] * copies)
            for n in range(100)
        )
        figure = score(rows).claims.false_support
        return figure.high - figure.low

    assert width(10) == width(1) == pytest.approx(2 * 1.96 * 0.05, rel=0.15)


def test_grouping_a_big_run_keeps_the_figure_and_its_interval(monkeypatch):
    rows = list(random_rows(1500))
    exact = score(rows).claims.macro_f1
    monkeypatch.setattr(bootstrap, "MAX_GROUPS", 300)
    grouped = score(rows).claims.macro_f1
    assert grouped.value == pytest.approx(exact.value)
    assert grouped.high - grouped.low == pytest.approx(exact.high - exact.low, rel=0.2)


def test_errors_and_records_without_usable_labels_are_counted_apart():
    found = score(
        [
            result_row("a", [SUPPORTED, CONTRADICTED], gold_labels=["supports", None]),
            result_row("b", [SUPPORTED], gold_labels=["supports", "supports"]),
            result_row("c", [SUPPORTED]),
            error_row("d", gold_labels=["unrelated"], gold_hallucinated=True),
        ]
    )
    assert (found.scored, found.errors, found.unlabelled, found.misaligned) == (1, 1, 2, 1)
    assert (found.claims.macro_f1.value, found.claims.macro_f1.n) == (1, 1)
    assert found.claims.false_support == bootstrap.Figure(None, None, None, 0)
    assert found.answers is None


def test_other_thresholds_follow_the_stored_probabilities():
    rows = [result_row("a", [(0.75, 0), (0.85, 0)], gold_labels=["unrelated", "supports"])]
    found = score(rows, settings=SETTINGS)
    tried = {t.value: t for t in found.thresholds if t.setting == "min_grounding_score"}
    assert tried[0.7].is_current and tried[0.7].claims == found.claims
    assert [tried[at].claims.macro_f1.value for at in (0.7, 0.8, 0.9)] == [1 / 3, 1, 1 / 3]


def test_calibration_and_recall():
    found = score(
        [
            result_row("a", [(0.75, 0)] * 4, gold_labels=["s", "s", "s", "nei"], gold_sources=[7]),
            result_row("b", [(0.25, 0)], gold_labels=["nei"], gold_sources=["doc", "other"]),
        ]
    )
    assert found.calibration.expected_error.value == pytest.approx(0.25 / 5)
    assert [(b.low, b.supported.value) for b in found.calibration.bins] == [(0.2, 0), (0.7, 0.75)]
    assert (found.sources.recall.value, found.sources.recall.n) == (1 / 3, 3)
    assert found.sources.cited.value == 0


def test_field_names_and_spellings_can_be_set_and_may_come_from_csv():
    rows = [result_row("a", [SUPPORTED, CONTRADICTED], Truth="['OK', 'REFUTES']", bad="clean")]
    with pytest.raises(InputError, match=r"record 'a'.*--label 'OK=MEANING'"):
        score(rows, Gold(labels_field="truth"))
    gold = Gold(
        "truth", hallucinated_field="bad", spellings={"ok": "supports", "clean": "faithful"}
    )
    found = score(rows, gold)
    assert found.claims.macro_f1.value == 1
    assert found.answers.confusion["faithful"]["flagged"] == 1
    assert found.answers.auroc.value is None
    with pytest.raises(SettingsError, match="Did you mean 'supports'"):
        Gold(spellings={"ok": "suports"})


def test_factreasoner_labels_are_scored_two_way():
    atoms = [{"label": label} for label in ("S", "NS", "NS")]
    claims = score([result_row("a", [SUPPORTED, CONTRADICTED, UNRELATED], atoms=atoms)]).claims
    assert claims.macro_f1.value == 1
    assert claims.false_contradictions.n == 1

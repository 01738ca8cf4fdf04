"""Labels of claims from an answer's `gold_spans`."""

import json

import pytest

from fr_hpc.errors import InputError
from fr_hpc.reports.finished import open_one
from fr_hpc.reports.labelling.labels import GivenLabels
from fr_hpc.reports.scoring.gold import Gold
from tests.reports.rows import CONTRADICTED, SUPPORTED, result_row
from tests.support import call, write_jsonl

SENTENCES = ["🙂 It is red.", "It is big.", "It is old."]  # at 0, 13 and 24
S, C, U, NS = "supports", "contradicts", "unrelated", "unsupported"


@pytest.fixture(params=["record", "file"])
def labels_of(request, finish, tmp_path):
    def labels_of(unplaced=False, **gold):
        in_file = request.param == "file"
        row = result_row("a", [SUPPORTED] * 3, SENTENCES, **({} if in_file else gold))
        if unplaced:
            row["claims"][2]["span"] = None
        results = open_one(finish([row]).path)
        write_jsonl(file := tmp_path / "labels.jsonl", [{"id": "a", **gold}])
        return GivenLabels([file] * in_file, Gold()).of(results, next(results.rows()))

    return labels_of


@pytest.mark.parametrize(
    ("spans", "claims"),
    [
        ([], [S, S, S]),
        ("[]", [S, S, S]),
        ([[12, 24]], [S, NS, S]),  # it only touches its neighbours
        ("[[11, 14]]", [NS, NS, S]),
        ([[12, 13]], [S, S, S]),
        ([{"start": 8, "end": 11, "text": "red", "kind": "conflict"}], [C, S, S]),
        ([{"start": 30, "end": 34, "label_type": "Subtle Baseless Info"}], [S, S, U]),
        ([{"start": 0, "end": 1, "type": "no conflict"}], [NS, S, S]),
        ([{"start": 0, "end": 15, "kind": "baseless"}, [3, 4]], [NS, U, S]),
    ],
)
def test_spans_label_the_claims_and_the_answer(labels_of, spans, claims):
    labels = labels_of(gold_spans=spans)
    assert (labels.claims, labels.hallucinated) == (claims, spans not in ([], "[]"))


def test_what_spans_cannot_tell_has_no_label(labels_of):
    assert not any(labels_of(gold_spans=[], gold_hallucinated=True).claims)
    assert not any(labels_of(gold_spans="", gold_hallucinated=False).claims)
    assert labels_of(gold_spans=[[0, 1]], unplaced=True).claims == [NS, S, None]
    assert labels_of(gold_spans=[[0, 1]], gold_labels=[S, None, C]).claims == [S, None, C]


@pytest.mark.parametrize(
    ("spans", "said"),
    [
        ([[30, 35]], "no stretch of the answer's 34 characters"),
        ([[-1, 3]], "no stretch"),
        ([[5, 5]], "no stretch"),
        ([4, 9], "has the span 4"),
        (["red"], "--spans-field"),
        ([{"start": 1}], "Give a list of"),
        ([{"start": 9, "end": 12, "text": "red"}], "says 'red', but the answer has 'ed.'"),
    ],
)
def test_a_malformed_span_is_named(labels_of, spans, said):
    with pytest.raises(InputError, match=f"record 'a'.*{said}"):
        labels_of(gold_spans=spans)


def test_eval_gains_figures_of_claims_and_keeps_those_of_answers(finish):
    rows = [
        result_row(n, [SUPPORTED, CONTRADICTED], gold_hallucinated=n > 0, marks=[[14, 15]][:n])
        for n in range(4)
    ]
    run = finish(rows).path
    plain = json.loads(call("eval", run, "--json").stdout)
    marked = json.loads(call("eval", run, "--json", "--spans-field", "marks").stdout)
    assert (plain["claims"], plain["answers"]) == (None, marked["answers"])
    assert marked["claims"]["confusion"][NS][C] == 3

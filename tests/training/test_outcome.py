"""The figures of a training, and what is said of them."""

import pytest

from fr_hpc.training import outcome
from fr_hpc.training.answers import LabelledAnswer
from fr_hpc.validation.results import ClaimResult, Polarity

KEPT = [
    LabelledAnswer(
        0, {}, [], ["supports", "unrelated" if n % 2 else "supports"], [], True, True, str(n)
    )
    for n in range(60)
]


def verdicts(wrong):
    """Right, but for the second claim of the first answers."""

    def claim(label):
        return ClaimResult("", label == "supports", label == "supports", polarity=Polarity(label))

    other = {"supports": "unrelated", "unrelated": "supports"}
    return [
        [claim("supports"), claim(other[each.labels[1]] if n < wrong else each.labels[1])]
        for n, each in enumerate(KEPT)
    ]


def found(before, after, fitted, fault=None, runs=("first",), is_random=True):
    origin = outcome.Origin("a/b@1", "c0ffee", list(runs), "x", {}, 1, {}, "documents", is_random)
    measures = outcome.measure(KEPT, *map(verdicts, (before, after, fitted)))
    return outcome.Outcome(origin, 60, measures, fault)


def test_the_figures_are_those_of_the_verdicts():
    measures = found(20, 0, 10).measures
    passed, auroc = measures[outcome.FALSE_PASSED], measures["AUROC of answers"]
    assert (passed.before.value, passed.calibrated.value) == pytest.approx((10 / 30, 5 / 30))
    assert (passed.after.value, passed.after.n, passed.change.value) == (0, 30, -10 / 30)
    assert measures["True claims flagged"].before.value == pytest.approx(10 / 90)
    assert (auroc.before.value, auroc.after.value) == pytest.approx((2 / 3, 1))


def test_an_answer_that_one_judge_could_not_check_counts_for_neither():
    f1 = outcome.measure(KEPT, verdicts(1), [[], *verdicts(0)[1:]], None)[outcome.MACRO_F1]
    assert (f1.before.value, f1.before.n, f1.calibrated) == (1, 118, None)


def test_one_verdict_of_a_kind_that_no_label_has_is_one_mistake():
    after = verdicts(0)
    after[1][1].polarity = Polarity.CONTRADICTS
    f1 = outcome.measure(KEPT, verdicts(0), after, None)[outcome.MACRO_F1]
    assert f1.after.value == pytest.approx((1 + 58 / 59) / 2)


def test_the_interval_is_paired():
    f1 = found(30, 24, 30).measures[outcome.MACRO_F1]
    assert f1.before.high > f1.after.low
    assert f1.change.low > 0


@pytest.mark.parametrize(
    ("figures", "is_better", "words"),
    [
        ((30, 0, 20), True, "better than before, and than a fit"),
        ((30, 10, 11), True, "a fit may do as well"),
        ((11, 10, 11), False, "no better than chance would explain"),
        ((0, 30, 0), False, "worse than before"),
        ((0, 30, 0), False, "passes more false claims"),
        ((30, 0, 20, "It says yes."), False, "fails the known pairs. It says yes. Don't use it"),
    ],
)
def test_it_says_plainly_what_the_judge_is_worth(figures, is_better, words):
    result = found(*figures)
    assert result.is_better == is_better
    assert words in "\n".join(outcome.describe(result))


def test_figures_on_picked_claims_say_so():
    assert "picked for being hard" in " ".join(outcome.describe(found(9, 0, 5, is_random=False)))


def test_names_stay_text_on_the_card():
    from huggingface_hub import ModelCard
    from markdown_it import MarkdownIt

    card = ModelCard(outcome.card(found(9, 0, 5, runs=["<b>one\n\n# two {x}"])))
    assert card.data.base_model == "a/b"
    page = MarkdownIt().render(card.text)
    assert "&lt;b&gt;one" in page
    assert "<h1>two" not in page

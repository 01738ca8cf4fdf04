"""The embedded judge, with the real model: a case for each kind of error that it avoids."""

import asyncio

import pytest

from fr_hpc import BackendError, FactChecker, RequestError, SettingsError
from fr_hpc.validation import Pair, Probabilities
from fr_hpc.validation.evidence.subjects import same_subject
from fr_hpc.validation.judges.calibration import calibrated
from fr_hpc.validation.judges.nli_model import NLIModel, label_columns
from fr_hpc.validation.settings import NLI_MODELS, CheckSettings
from tests.standins.foreign_store import ForeignStore

MILL = (
    "The Harlow Mill opened in 1902 beside the river Venn. Swifts nest under its roof. "
    "Its wheel is green and eight metres wide. Ada Brook managed the mill until 1930."
)


def verdict(claim, *contexts, **settings):
    return FactChecker([], **settings).check(claim, contexts=contexts).claims[0]


@pytest.fixture(scope="module")
def model():
    return NLIModel(CheckSettings(preset="fast"))


@pytest.mark.parametrize("preset", ["default", "fast"])
@pytest.mark.parametrize(
    ("claim", "polarity"),
    [
        ("Ada Brook ran the mill.", "supports"),
        ("The Harlow Mill opened in 1920.", "contradicts"),
        ("The wheel is red.", "contradicts"),
        ("The mill did not open in 1902.", "contradicts"),
        ("The Harlow Mill has a restaurant.", "unrelated"),
        ("The Harlow Mill opened in 1902 and employed children.", "unrelated"),
    ],
)
def test_plain_cases(claim, polarity, preset):
    assert verdict(claim, MILL, preset=preset).polarity == polarity


def test_support_is_put_together_from_sentences_that_stand_apart():
    claim = verdict("Ada Brook managed the Harlow Mill, which opened in 1902.", MILL)
    assert claim.grounded
    assert "Swifts" not in claim.evidence[0].passage
    assert MILL[slice(*claim.excerpt_span)] == claim.source_excerpt


def test_a_title_tells_what_a_passage_is_about():
    context = {"title": "Harlow Mill", "text": "It opened in 1902."}
    assert verdict("Harlow Mill opened in 1902.", context).grounded
    assert not verdict("Harlow Mill opened in 1902.", context | {"title": "Dunmore Dam"}).grounded


def test_a_second_look_takes_in_what_the_chosen_sentences_left_out():
    context = "Rumour says that the mill burned down in 1950. That is false: it never did."
    claim = "The mill burned down in 1950."
    looks = [verdict(claim, context, preset=preset).evidence[0] for preset in ("fast", "default")]
    assert looks[1].contradicts > looks[0].contradicts
    assert looks[1].supports < 0.7


def test_another_subject_contradicts_nothing():
    claim, context = "Tom Reed was born in Leeds.", "Ada Brook was born in York."
    assert verdict(claim, context).polarity == "unrelated"
    assert verdict(claim, context, require_same_subject=False, calibrate=False).contradiction


@pytest.mark.parametrize(
    ("claim", "evidence", "same"),
    [
        ("Ada Brook was born in Leeds.", "Brook was born in York.", True),
        ("Ada Brook was born in Leeds.", "Tom Brook was born in York.", False),
        ("Ada Brook was born in Leeds.", "In 1870 Mrs Brook was born in York.", True),
        ("President Brook was born in Leeds.", "Ada Brook was born in York.", True),
        ("The Dunmore Mill opened in 1850.", MILL, False),
        ("Leeds is the capital of Vennland.", "York is the capital of Vennland.", True),
        ("C# was released in 2002.", "C dates from 1972.", False),
        ("Roughly 200 mills closed.", "In all, 300 mills closed.", True),
        ("水車は1902年に開いた。", "水車は1920年に開いた。", True),
    ],
)
def test_what_counts_as_the_same_subject(claim, evidence, same):
    assert same_subject(claim, evidence) is same


def test_a_passage_on_another_matter_contradicts_nothing():
    claim, context = "A man is frying eggs in a small kitchen.", "A dog runs on a beach."
    assert verdict(claim, context).polarity == "unrelated"
    assert verdict(claim, context, preset="fast").polarity == "unrelated"
    assert verdict(claim, context, preset="fast", calibrate=False).contradiction


def test_a_fair_summary_is_grounded_though_the_model_doubts_it():
    claim = "The council hopes that the new bridge will cut traffic in the town centre."
    context = (
        '"We expect far less traffic in the town centre," a council spokeswoman said of the bridge.'
    )
    assert verdict(claim, context).grounded
    assert not verdict(claim, context, calibrate=False).grounded


@pytest.mark.parametrize("preset", NLI_MODELS)
def test_shared_words_ground_nothing_that_the_model_rules_out(preset):
    pair = Pair("The pond is beside a road that is two miles long.", "The pond is two miles long.")
    assert calibrated(pair, Probabilities(0.001, 0.009, 0.99), preset).supports <= 0.5
    assert calibrated(pair, Probabilities(0.99, 0.001, 0.009), preset).supports > 0.9


@pytest.mark.parametrize("preset", NLI_MODELS)
def test_one_step_of_a_procedure_does_not_contradict_another(preset):
    raw = Probabilities(0.01, 0.98, 0.01)
    passage = "Lift the gate, then turn the crank."
    assert calibrated(Pair(passage, "Turn the big crank."), raw, preset).contradicts < 0.6
    assert calibrated(Pair(passage, "The big crank turns."), raw, preset).contradicts > 0.7
    claim, context = "Bake the loaf for 90 minutes.", "Bake the loaf for 20 minutes."
    assert verdict(claim, context, preset=preset).contradiction


def test_a_much_worse_hit_is_not_judged_but_each_database_is_heard():
    first = ForeignStore(("mill", MILL, 0.8), ("pond", "The mill pond is deep.", 0.4), name="one")
    second = ForeignStore(("guide", "The mill is open on Sundays.", 0.35), name="two")
    [claim] = FactChecker([first, second]).check("The mill opened in 1902.").claims
    assert [evidence.source_id for evidence in claim.evidence] == ["mill", "guide"]


async def test_the_end_of_an_overlong_passage_is_read(model):
    passage = "Rain fell and the road was wet. " * 66 + "The mill opened in 1902."
    [answer] = await model.judge([Pair(passage, "The mill opened in 1902.")])
    assert answer.supports > 0.7


async def test_an_overlong_claim_is_an_error_for_its_own_text_only():
    checker = FactChecker([])
    bad, good = await asyncio.gather(
        checker.check_async("", claims=["mill " * 600], contexts=[MILL]),
        checker.check_async("Ada Brook ran the mill.", contexts=[MILL]),
        return_exceptions=True,
    )
    assert isinstance(bad, RequestError)
    assert good.claims[0].grounded


def test_the_order_of_labels_is_read_from_the_model():
    assert label_columns("m", {0: "contradiction", 1: "entailment", 2: "neutral"}) == [1, 0, 2]
    assert label_columns("m", {0: "SUPPORTS", 1: "NOT ENOUGH INFO", 2: "REFUTES"}) == [0, 2, 1]
    with pytest.raises(SettingsError, match="entailment, not_entailment"):
        label_columns("m", {0: "entailment", 1: "not_entailment"})


def test_a_model_that_does_not_load_is_no_fault_of_the_text(tmp_path):
    with pytest.raises(BackendError, match="frhpc stage"):
        verdict("The mill opened.", MILL, nli_model=str(tmp_path))

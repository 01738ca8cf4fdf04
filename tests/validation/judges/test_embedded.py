"""The embedded judge, with the real model: a case for each kind of error that it avoids."""

import asyncio

import pytest

from fr_hpc import BackendError, FactChecker, LocalVectorDB, RequestError, SettingsError
from fr_hpc.validation import Pair
from fr_hpc.validation.evidence.names import same_subject
from fr_hpc.validation.judges.nli_model import NLIModel, label_columns
from fr_hpc.validation.settings import CheckSettings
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


def test_a_sentence_with_a_pronoun_brings_the_one_before_it():
    context = "The mill opened in 1902. Twenty men worked there. All of them lived in Harlow."
    [evidence] = verdict("The mill's workers lived in Harlow.", context).evidence
    assert evidence.supports > 0.7 and "Twenty men" in evidence.passage


def test_a_second_look_takes_in_what_the_chosen_sentences_left_out():
    context = "Ada Brook ran the mill. Swifts nest there. A green wheel turns beside the door."
    [evidence] = verdict("Birds live at the mill.", context).evidence
    assert evidence.supports > 0.7 and "Swifts" in evidence.passage


BANNED = "## Allowed\n\n- Giving a talk\n\n## Not allowed\n\n- Consulting for a rival"
PLANS = "| Feature | Basic | Pro |\n|-|-|-|\n| Audit log | ❌ | ✅ |\n| Seats | 5 | 50 |"
COVER = "## Medical\n\nInsurance is provided by Aster.\n\n## Dental\n\nBrightwell is our carrier."
RECORD = '{"name": "The Oak", "amenities": {"OutdoorSeating": false, "FreeParking": true}}'
NON_GOALS = "# Kiln\n\n## Non-goals\n\n- a task queue"
PDF = "The inspectors found no evidence that\nHalden Mill released solvent into the\nriver."


@pytest.mark.parametrize(
    ("context", "true", "false"),
    [
        (BANNED, "Giving a talk is allowed.", "Consulting for a rival is allowed."),
        (PLANS, "Pro has an audit log.", "Basic has 50 seats."),
        (COVER, "The dental carrier is Brightwell.", "Dental insurance is provided by Aster."),
        (RECORD, "The Oak has free parking.", "The Oak has outdoor seating."),
        (PDF, "The inspectors found no evidence of a release.", "Halden Mill released solvent."),
        (
            "Staff get 22 days plus 9 holidays.",
            "Staff get 9 holidays.",
            "Staff get 33 days in all.",
        ),
        (NON_GOALS, "A task queue is not a goal of Kiln.", "Kiln provides a task queue."),
        ("The cap is $2,500.", "The cap is 2,500 dollars.", "The cap is €2,500."),
    ],
    ids=["heading", "table", "neighbour", "record", "line ends", "sum", "non-goals", "currency"],
)
def test_structure_and_details_tell_a_true_claim_from_a_false_one(context, true, false):
    result = FactChecker([]).check(f"{true} {false}", contexts=[context])
    assert [claim.grounded for claim in result.claims] == [True, False]


def test_a_quotation_has_the_heading_that_decided():
    [evidence] = verdict("Consulting for a rival is allowed.", BANNED).evidence
    quoted = " ".join(BANNED[start:end] for start, end in evidence.excerpt_spans)
    assert "## Not allowed" in quoted and "Consulting" in quoted
    assert evidence.judge == "nli" and evidence.raw.contradicts > 0.9


def test_two_versions_of_a_policy_dispute_a_claim():
    old, new = "Staff get 20 days of leave a year.", "Staff get 25 days of leave a year."
    assert verdict(old, old, new, preset="fast").disputed is False  # it reads one document
    assert verdict(old, old, new).disputed


def test_two_contexts_can_ground_a_claim_together():
    claim = verdict(
        "Ada keeps bees and Tom breeds owls. [1][2]", "Ada keeps bees.", "Tom breeds owls."
    )
    assert claim.grounded and not claim.miscited


def test_a_language_that_the_judge_lacks_gets_a_warning_and_no_confident_verdict():
    closed = "Die Kantine ist freitags geschlossen."
    text = f"{closed} Die Kantine ist freitags geöffnet."
    result = FactChecker([], preset="fast").check(text, contexts=[closed])
    assert [claim.polarity for claim in result.claims] == ["supports", "unrelated"]
    assert "only English" in result.warnings[0] and result.warnings[0] in result.citation_text


def test_another_record_has_no_say_on_a_text_that_names_its_own(tmp_path):
    store = LocalVectorDB(tmp_path / "kb")
    store.upsert([RECORD, '{"name": "Elm Inn", "stars": 4}'], ids=["oak", "elm"])
    checker = FactChecker(store, preset="fast", search_type="keyword")
    [claim] = checker.check("There is free parking.", sources=["elm"]).claims
    assert not claim.grounded and "oak" not in [item.source_id for item in claim.evidence]
    assert checker.check("The Oak has free parking.", sources=["elm"]).claims[0].grounded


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


def test_an_instruction_can_be_contradicted():
    assert verdict("Bake the loaf for 90 minutes.", "Bake the loaf for 20 minutes.").contradiction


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


DESK = "Desk money is 500 euros. It arrives with your first paycheck. Phone credit is 30 euros."
PRICES = "| | Basic | Family |\n|-|-|-|\n| Price | 5 euros | 20 euros |"
DAYS_OFF = "Staff get 20 days of vacation and 11 paid holidays."
DIARY = "Portugal was lovely. We stopped in Lisbon for two nights."


@pytest.mark.parametrize(
    ("context", "question", "text", "grounded"),
    [
        (DESK, None, "Desk money is 500 euros. It arrives with your first paycheck.", True),
        (DESK, None, "Phone credit is 30 euros. It arrives with your first paycheck.", False),
        (DAYS_OFF, None, "That is 31 paid days off in all.", True),
        (DAYS_OFF, None, "That is 33 paid days off in all.", False),
        (PRICES, "How much is the Basic plan?", "The price is 5 euros.", True),
        (PRICES, "How much is the Basic plan?", "The price is 20 euros.", False),
        ("The gate is red.", "Q1?", "The gate is red.", True),
        (DIARY, "What is the capital of Portugal?", "Lisbon", False),
        (DIARY, "Where did they stop?", "Lisbon", True),
        ("Any user may submit to it.", "Do I have to apply for it?", "No.", True),
    ],
    ids=[
        "pronoun",
        "other referent",
        "sum",
        "wrong sum",
        "column",
        "other column",
        "label",
        "mention",
        "short",
        "no",
    ],
)
def test_a_chat_answers_last_claim(context, question, text, grounded):
    result = FactChecker([]).check(text, question=question, contexts=[context])
    assert result.claims[-1].grounded is grounded

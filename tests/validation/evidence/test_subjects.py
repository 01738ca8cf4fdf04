"""What a claim is about chooses its evidence. The judge here goes by words alone."""

import json

import pytest

from fr_hpc import FactChecker, LocalVectorDB, SettingsError
from fr_hpc.text.terms import term_set
from fr_hpc.validation import Pair, prompts
from fr_hpc.validation.subject import Conversation
from tests.standins.rule_llm import RuleLLM

CLUSTERS = """# Guide

## Cluster A

The limit is 2 days.

## Cluster B

The limit is 14 days.
"""
ALLOWANCES = """# Perks

## Desk grant

New staff get 500 euros. It arrives with your first paycheck.

## Phone stipend

Staff get 30 euros a month. It is claimed with a receipt.
"""
PARENTAL = """# Parental leave

## Eligibility

Anyone may apply after one year.

## Duration

You get 12 weeks.
"""
HOTELS = "| City | Hotel cap |\n|-|-|\n| Oslo | 200 euros |\n| Riga | 90 euros |"
SERVICE = "Leave depends on service:\n\n- Under 3 years: 20 days\n- 3 to 9 years: 25 days\n"
SERVICE += "- 10 years or more: 30 days"
RECORDS = json.dumps(
    [{"name": "Basic", "price": "5 euros"}, {"name": "Family", "price": "20 euros"}]
)
PLANS = "The basic plan costs 5 euros. The family plan costs 20 euros."


class ByWords:
    def __init__(self):
        self.pairs = []

    async def judge(self, pairs):
        self.pairs += pairs
        asserted = [(term_set(passage), term_set(c.rpartition("?")[2])) for passage, c in pairs]
        return [(0.9, 0, 0.1) if claim <= passage else (0, 0, 1) for passage, claim in asserted]


def verdicts(text, context, question=None, **more):
    result = FactChecker([], judge=ByWords()).check(
        text, question=question, contexts=[context], **more
    )
    return [claim.grounded for claim in result.claims]


def turns(*said):
    return [{"role": ("user", "assistant")[n % 2], "content": each} for n, each in enumerate(said)]


@pytest.mark.parametrize(
    ("context", "question", "true", "false"),
    [
        (
            CLUSTERS,
            "How long can a job run on cluster A?",
            "The limit is 2 days.",
            "The limit is 14 days.",
        ),
        (CLUSTERS, "And on cluster B?", "The limit is 14 days.", "The limit is 2 days."),
        (CLUSTERS, "and on cluster a?", "The limit is 2 days.", "The limit is 14 days."),
        (
            CLUSTERS,
            "I left cluster B. What of cluster A?",
            "The limit is 2 days.",
            "The limit is 14 days.",
        ),
        (RECORDS, "How much is the Basic plan?", "The price is 5 euros.", "The price is 20 euros."),
        (HOTELS, "What can I spend in Riga?", "The cap is 90 euros.", "The cap is 200 euros."),
        (PLANS, "What about the family plan?", "It costs 20 euros.", "It costs 5 euros."),
        (SERVICE, "I have been here for four years. My leave?", "25 days", "30 days"),
        (ALLOWANCES, "Is there a phone stipend?", "A receipt is claimed.", "Staff get 500 euros."),
    ],
    ids=[
        "sections",
        "follow-up",
        "lower case",
        "last sentence",
        "records",
        "rows",
        "prose",
        "tiers",
        "siblings",
    ],
)
def test_a_part_about_another_subject_than_the_questions_grounds_nothing(
    context, question, true, false
):
    assert verdicts(true, context, question) == [True]
    assert verdicts(false, context, question) == [False]
    assert verdicts(false, context) == [True]


def test_a_pronoun_keeps_the_subject_of_the_sentence_before():
    paid = "It arrives with your first paycheck."
    assert verdicts(f"The desk grant is 500 euros. {paid}", ALLOWANCES) == [True, True]
    assert verdicts(f"The phone stipend is 30 euros. {paid}", ALLOWANCES) == [True, False]


def test_the_nearest_sentence_with_a_subject_decides():
    text = "The desk grant is 500 euros. The phone stipend is monthly. Staff get {} euros."
    assert verdicts(text.format(30), ALLOWANCES)[-1]
    assert not verdicts(text.format(500), ALLOWANCES)[-1]


def test_a_question_that_stands_alone_leaves_the_earlier_subject():
    earlier = turns("How much is the desk grant?", "500 euros.")
    assert verdicts(
        "It is claimed with a receipt.", ALLOWANCES, "How are calls paid?", earlier_turns=earlier
    ) == [True]


def test_a_false_sentence_is_not_held_against_the_next():
    text = "The desk grant is 900 euros. It arrives with your first paycheck."
    assert verdicts(text, ALLOWANCES) == [False, True]


def test_an_earlier_turn_gives_the_subject_until_a_later_one_names_another():
    earlier = turns("Is cluster A up?", "Yes.")
    limit = "The limit is 14 days."
    assert verdicts(limit, CLUSTERS, "And its limit?", earlier_turns=earlier) == [False]
    assert verdicts(limit, CLUSTERS, "What about cluster B?", earlier_turns=earlier) == [True]


def test_a_claim_may_name_another_subject_itself():
    assert verdicts("On cluster B the limit is 14 days.", CLUSTERS, "Is cluster A slow?") == [True]


def test_a_subject_that_no_document_has_is_not_answered_from_its_neighbour():
    context, limit = "On cluster B the limit is 14 days.", "The limit is 14 days."
    assert verdicts(limit, context, "What is the limit on cluster C?") == [False]
    assert verdicts(limit, context, "What is the limit on cluster B?") == [True]


def test_the_sections_of_one_subject_all_count():
    question = "What is the eligibility for parental leave?"
    assert verdicts("You get 12 weeks.", PARENTAL, question) == [True]


def test_the_subject_steers_the_search_among_documents(tmp_path):
    store = LocalVectorDB(tmp_path / "kb")
    texts = [f"The limit is {days} days." for days in (2, 14)]
    titles = [{"title": f"Jobs on {name}"} for name in ("Alder", "Birch")]
    store.upsert(texts, ids=["alder", "birch"], metadata=titles)
    checker = FactChecker(
        store, judge=ByWords(), top_k=1, search_type="keyword", similarity_threshold=0
    )
    [claim] = checker.check(texts[1], question="How long can a job run on Alder?").claims
    assert not claim.grounded and {item.source_id for item in claim.evidence} <= {"alder"}


@pytest.mark.parametrize(
    ("question", "given"),
    [
        ("I work part-time. How much leave do I get?", "You work part-time."),
        ("I'm new, and my team is in Oslo. What now?", "You are new, and your team is in Oslo."),
        ("I heard that the fee is 900 euros. Is it?", ""),
        ("My manager says the fee is 900 euros. Is it?", ""),
        ("The fee is 900 euros. Why?", ""),
        ("Our handbook states staff get 90 days. How so?", ""),
        ("I'm entitled to 90 days. How do I book them?", ""),
        ("I have 90 days of leave. Is that right?", ""),
    ],
)
def test_only_what_users_say_of_themselves_is_given(question, given):
    assert Conversation(question).given == given


def test_what_is_given_needs_no_document():
    context, text = "Such staff get 15 days.", "You work part-time, so you get 15 days."
    assert verdicts(text, context, "I work part-time. How much leave?") == [True]
    assert verdicts(text, context, "How much leave?") == [False]


def test_any_judge_can_read_the_subject_and_still_unpack_a_pair():
    judge = ByWords()
    judge.reads_subject = True
    FactChecker([], judge=judge).check("The gate is red.", question="Q1?", contexts=["It is."])
    [pair] = judge.pairs
    assert (*pair, pair.subject) == ("It is.", "The gate is red.", "Q1?")
    assert len({pair, Pair(*pair)}) == 2


def test_an_llm_sees_every_sentence_and_the_conversation():
    llm, text = RuleLLM(), "Happy to help! However, the limit is 2 days. Anything else?"
    FactChecker([], llm=llm).check(
        text,
        question="And its limit?",
        contexts=[CLUSTERS],
        earlier_turns=turns("Cluster A?", "Up."),
    )
    extraction, *judged = llm.asked
    assert " ".join(extraction["sentences"].values()) == text
    assert extraction["earlier"] == "Cluster A? Up."
    assert all("Cluster A?" in each["said_before"] for each in judged)
    assert "14 days" not in json.dumps(judged)


def test_each_prompt_of_a_served_judge_quotes_the_subject():
    asked = [
        prompts.checking("p", "c", 'a "b"', "?"),
        prompts.relation("c", 'a "b"')["instructions"],
    ]
    assert all('"a \\"b\\""' in each for each in asked)


def test_a_text_with_an_empty_list_of_claims_is_checked():
    assert verdicts("The limit is 9 days.", CLUSTERS, claims=[]) == [False]


def test_turns_of_another_shape_are_refused():
    with pytest.raises(SettingsError, match="Earlier turn 1"):
        verdicts("The limit is 2 days.", CLUSTERS, earlier_turns=["Hello"])


@pytest.mark.parametrize("struck", ["<strike>80</strike>", "~~80~~"])
def test_struck_out_text_reaches_no_judge(struck):
    assert verdicts("The price is 80 euros.", f"The price is {struck} 95 euros.") == [False]

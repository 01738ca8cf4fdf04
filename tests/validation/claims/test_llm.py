import asyncio
import json

import pytest

from fr_hpc.errors import CutOffError, ExtractionError
from fr_hpc.validation.claims.llm import WINDOW_CHARS, LLMExtractor
from fr_hpc.validation.roles import Claim
from tests.standins.rule_llm import RuleLLM, ScriptedLLM

TEXT = "Marie Curie was born in Warsaw. She won two Nobel Prizes."
CLAIM = "Marie Curie won two Nobel Prizes."
LIST = json.dumps([{"sentence": 2, "claim": CLAIM}])
OBJECT = f'{{"claims": {LIST}}}'


def extract(llm, text=TEXT, question=None):
    return asyncio.run(LLMExtractor(llm).extract(text, question))


def numbered(count):
    return " ".join(f"Item {n} weighs {n} grams." for n in range(count))


@pytest.mark.parametrize(
    "reply",
    [
        OBJECT,
        LIST,
        f"```json\n{OBJECT}\n```",
        f"```json {LIST}```",
        f'<think>Is it {{"claims": []}}? No: ["x" is unfinished.</think>\n{OBJECT}',
        f'So {{"claims": []}} would be wrong.\n</think>\n\n{LIST}',
        f"Here are the claims [1]: {OBJECT} Hope that helps!",
        f'I would give {{"claims": []}} for opinions, but:\n{OBJECT}',
        json.dumps([CLAIM]),
        json.dumps([{"sentence": "2", "claim": CLAIM}]),
        json.dumps([{"sentence": 99, "claim": CLAIM}]),
        json.dumps([{"sentence": "She won two Nobel Prizes.", "claim": CLAIM}]),
        json.dumps([{"sentence": "she won 2 nobel prizes", "claim": CLAIM}]),
        json.dumps([{"sentence": 2, "claim": CLAIM}] * 3),
    ],
)
def test_a_claim_is_read_and_tied_to_its_sentence(reply):
    llm = ScriptedLLM(reply)
    assert extract(llm) == [Claim(CLAIM, (32, len(TEXT)))]
    assert len(llm.systems) == 1


@pytest.mark.parametrize(
    "reply", ['{"claims": []}', "[]", '```json\n{"claims": []}\n```\nIt is all opinion.']
)
def test_a_reply_may_say_that_there_are_no_claims(reply):
    assert extract(ScriptedLLM(reply)) == []


@pytest.mark.parametrize(
    "reply",
    [
        "I'm sorry, I can't do that.",
        "{}",
        "null",
        '{"claims": null}',
        '{"claims": "none"}',
        '{"claims": [], "error": "overloaded"}',
        '{"error": "overloaded", "details": []}',
        '{"claims": [{}]}',
        '{"claims": [{"sentence": 1, "claim": " "}]}',
        "[[]]",
        "[1, 2]",
        "I can't tell whether [] is right.",
        '<think>Perhaps\n{"claims": []}\n',
        '{"claims": [{"sentence": 1, "claim": "Whole."}, {"sentence": 2, "claim": "Cut o',
        '{"claims": [{"sentence": 1, "claim": "Whole."}, {"sentence": 2}]}',
        '["One."]\n["Two."]',
        "[" * 100_000,
    ],
    ids=lambda reply: reply[:40],
)
def test_any_other_reply_is_an_error_that_keeps_it(reply):
    with pytest.raises(ExtractionError) as caught:
        extract(ScriptedLLM(reply))
    assert caught.value.reply == reply


def test_the_model_is_told_what_was_wrong_and_asked_again():
    llm = ScriptedLLM(OBJECT[:-5], OBJECT)
    assert [claim.text for claim in extract(llm)] == [CLAIM]
    assert "unfinished" in llm.systems[1]


def test_tags_inside_a_claim_are_text():
    claim = "The tags <think> and </think> and ``` mark thoughts and code."
    assert extract(ScriptedLLM(json.dumps([claim])), "Tags exist.") == [Claim(claim, (0, 11))]


def test_a_claim_like_no_sentence_is_kept_without_a_span():
    assert extract(ScriptedLLM('["Xyz qqq."]')) == [Claim("Xyz qqq.", None)]


@pytest.mark.parametrize("year", ["", " from 2011"])
def test_a_sentence_whose_number_the_model_dropped_is_checked_whole_too(year):
    text = "The dam, built in 2011, is 1,200 m long [3]."
    claim = f"The dam{year} is 1200 m long."
    claims = extract(ScriptedLLM(json.dumps([claim])), text)
    assert [each.text for each in claims] == [claim] + [text.replace(" [3]", "")] * (not year)


def test_a_blank_text_needs_no_model():
    assert extract(ScriptedLLM(RuntimeError()), " \n") == []


def test_each_window_gets_the_question_and_the_text_before_it():
    llm = RuleLLM()
    extract(llm, numbered(30), question="What do they weigh?")
    first, second = llm.asked
    assert first["question"] == second["question"] == "What do they weigh?"
    assert second["earlier"].endswith(list(first["sentences"].values())[-1])


def test_the_model_gets_headings_and_lead_ins_and_never_the_thinking():
    thinking = "<think>Maybe it carries 90 cars.</think>\n"
    text = f"{thinking}## Halden ferry\n\nIt never carries:\n- lorries\n\n{numbered(30)}"
    llm = RuleLLM()
    first, *_ = extract(llm, text)
    assert llm.asked[0]["sentences"]["1"] == "Halden ferry: It never carries: lorries"
    assert "lorries" in text[slice(*first.span)]
    assert "90 cars" not in json.dumps(llm.asked)


def test_a_sentence_longer_than_a_window_is_covered_in_parts():
    text = " ".join(f"word{n}" for n in range(2000))
    llm = RuleLLM()
    claims = extract(llm, text)
    assert " ".join(claim.text for claim in claims) == text
    assert max(len(claim.text) for claim in claims) <= WINDOW_CHARS


def test_a_window_whose_reply_is_cut_off_is_asked_for_in_halves():
    class Terse(RuleLLM):
        async def complete(self, system, user):
            if len(json.loads(user)["sentences"]) > 3:
                raise CutOffError("cut off")
            return await super().complete(system, user)

    text = numbered(20)
    claims = extract(Terse(), text)
    assert " ".join(claim.text for claim in claims) == text
    assert all(text[slice(*claim.span)] == claim.text for claim in claims)

"""The served extractor and judge, through a real Server and a stand-in process."""

import json
import sys
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import pytest

from fr_hpc import FactChecker, JudgeError, RequestError, ServerError, SettingsError
from fr_hpc.servers import Server, ServerSpec
from fr_hpc.validation import Pair, prompts
from fr_hpc.validation.judges.served import ServedJudge, served_extractor
from tests.standins.foreign_store import ForeignStore
from tests.support import ROOT

PASSAGE = 'The "Tamar" bridge is 563 metres long.'
WRONG = "The Tamar bridge is 642 metres long."


def stand_in(api):
    script = str(ROOT / "tests" / "standins" / "model_server.py")
    command = [sys.executable, script, "--port", "{port}", "--only", api]
    return Server(ServerSpec(kind="command", command=command, ready="/health"))


@pytest.fixture(scope="module")
def chat():
    with stand_in("chat") as server:
        yield server


@pytest.fixture(scope="module")
def decider():
    with stand_in("systemone") as server:
        yield server


def stats(server):
    with build_opener(ProxyHandler({})).open(f"{server.url}/stats") as response:
        return json.load(response)


@pytest.mark.parametrize("judging", ["chat", "decider"])
def test_a_text_is_checked_with_the_servers_probabilities(chat, judging, request):
    checker = FactChecker(
        ForeignStore(("a", PASSAGE, 0.9)),
        extractor=served_extractor(chat),
        judge=ServedJudge(request.getfixturevalue(judging)),
    )
    claims = checker.check(f"{PASSAGE} {WRONG} Owls hunt voles.").claims
    assert [claim.polarity for claim in claims] == ["supports", "contradicts", "unrelated"]
    assert claims[0].closest.raw.supports == pytest.approx(0.95)  # a decider's `confidence`: 0.925
    assert claims[0].confidence == pytest.approx(0.978 if judging == "chat" else 0.95, abs=0.001)


async def test_a_chat_judge_generates_one_token_with_the_evidence_first(chat):
    await ServedJudge(chat).judge([Pair("Evidence.", "Statement.")])
    sent = stats(chat)["last"]
    assert (sent["max_tokens"], sent["temperature"], sent["logprobs"]) == (1, 0, True)
    prompt = sent["messages"][-1]["content"]
    assert prompt.index("Evidence.") < prompt.index("Statement.")


async def test_a_decider_reads_a_passage_once_for_up_to_32_claims(decider):
    judge = ServedJudge(decider)
    await judge.judge([Pair(PASSAGE, WRONG)])
    before = stats(decider)["requests"]
    lengths = range(500, 600)
    pairs = [
        Pair(passage, f"The bridge is {n} metres long.")
        for n in lengths
        for passage in (PASSAGE, WRONG)
    ]
    answers = await judge.judge(pairs)
    assert [pair for pair, answer in zip(pairs, answers, strict=True) if answer.supports > 0.5] == [
        Pair(PASSAGE, "The bridge is 563 metres long.")
    ]
    assert stats(decider)["requests"] - before == 8
    assert stats(decider)["last"]["state"] in (PASSAGE, WRONG)


async def test_extraction_is_held_to_our_schema(chat):
    await served_extractor(chat).extract(PASSAGE)
    assert stats(chat)["last"]["response_format"]["json_schema"]["schema"] == prompts.EXTRACT_SCHEMA


async def test_a_refused_passage_is_an_error(chat):
    with pytest.raises(RequestError, match="FAULT-400"):
        await ServedJudge(chat).judge([Pair(PASSAGE, WRONG), Pair("FAULT-400", WRONG)])


async def test_a_decision_model_cannot_extract_claims(decider):
    with pytest.raises(SettingsError, match="decision model"):
        served_extractor(Server(ServerSpec(url=decider.url, api="systemone")))
    with pytest.raises(ServerError, match="/v1/chat/completions"):
        await served_extractor(decider).extract(PASSAGE)


@pytest.mark.parametrize(
    "probabilities",
    [
        None,
        {"entailment": 1.0},
        *(dict.fromkeys(prompts.RELATIONS, bad) for bad in (0, 95, -1, float("nan"), "0.3")),
    ],
    ids=str,
)
async def test_a_decision_without_probabilities_is_an_error(probabilities):
    with pytest.raises(JudgeError):
        await answering(probabilities, noul=0.1).judge([Pair(PASSAGE, WRONG)])


def answering(probabilities, noul):
    async def api():
        return "systemone"

    async def decide(state, questions):
        answer = {"confidence": 0.99, "probabilities": probabilities, "noul": noul}
        return dict.fromkeys(questions, answer)

    return ServedJudge(SimpleNamespace(api=api, decide=decide))


async def test_a_model_that_sees_added_details_everywhere_is_not_asked_for_them(caplog):
    judge = answering({"entailment": 0.9, "neutral": 0.1, "contradiction": 0}, noul=0.8)
    assert await judge.judge([Pair(PASSAGE, PASSAGE)]) == [pytest.approx((0.9, 0, 0.1))]
    assert "left out" in caplog.text


async def test_kev_is_asked_in_its_words_and_an_added_detail_takes_support_away(decider):
    claim = "The Tamar bridge is exactly 563 metres long."
    assert await ServedJudge(decider).judge([Pair(PASSAGE, claim)]) == [
        pytest.approx((0.1, 0.03, 0.87))
    ]
    relation = stats(decider)["last"]["questions"]["q0"]
    assert relation["instructions"] == f'Hypothesis: "{claim}" How does it relate to the premise?'
    assert list(relation["criteria"]) == ["entailment", "neutral", "contradiction"]

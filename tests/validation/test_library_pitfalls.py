"""Faults that are easy to make in a fact-checker, each of which localvectordb 0.1.1 has."""

import asyncio
import json
import re
import sys

import pytest

from fr_hpc import ExtractionError, FactChecker, JudgeError, LocalVectorDB, ProviderError
from fr_hpc.models.client import faults
from tests.standins.foreign_store import ForeignStore
from tests.standins.hosted_api import HostedAPI
from tests.standins.rule_llm import RuleLLM, ScriptedLLM

CLAIM = "The Tamar bridge is 563 metres long."
RIVAL = "The Tamar bridge is 642 metres long."
EXTRACTED = json.dumps([CLAIM])
ONE = [("bridges", f"Cornwall has many crossings. {CLAIM} Tolls apply.", 0.9)]


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(faults, "FIRST_WAIT_S", 0.0)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Sixty documents that match the claim better than the one named "buried"."""
    documents = {f"echo-{n}": f"{CLAIM} Note {n}." for n in range(60)}
    documents["buried"] = f"Ferries ran here for centuries, in all weathers. {CLAIM} Tolls apply."
    store = LocalVectorDB(tmp_path_factory.mktemp("stores") / "kb")
    store.upsert(list(documents.values()), ids=list(documents))
    return store


def verdict(confidence=0.9, **more):
    return json.dumps([{"index": 0, "polarity": "supports", "confidence": confidence, **more}])


def check(*replies):
    return FactChecker(ForeignStore(*ONE), ScriptedLLM(*replies)).check(CLAIM)


def dispute(support, contradiction, **settings):
    verdicts = {CLAIM: ("supports", support), RIVAL: ("contradicts", contradiction)}
    theirs = ForeignStore(("for", CLAIM, 0.9), ("against", RIVAL, 0.9))
    llm = RuleLLM(lambda passage, claim: verdicts[passage])
    return FactChecker(theirs, llm, **settings).check(CLAIM).claims[0]


def test_a_malformed_extraction_is_retried_and_then_an_error():
    assert check("Sure! {'claims'", EXTRACTED, verdict()).overall_score == 0.9
    with pytest.raises(ExtractionError) as caught:
        check('[{"statement": "x"}]')
    assert caught.value.reply == '[{"statement": "x"}]'


def test_a_judge_outage_is_retried_and_then_an_error():
    assert check(EXTRACTED, OSError("down"), OSError("down"), verdict()).overall_score == 0.9
    with pytest.raises(ProviderError, match="down"):
        check(EXTRACTED, OSError("down"))


def test_weak_support_grounds_nothing():
    result = check(EXTRACTED, verdict(0.1))
    assert (result.claims[0].grounded, result.overall_score) == (False, 0.0)


def test_a_weak_contradiction_loses_to_strong_support():
    for always in (False, True):
        claim = dispute(0.99, 0.01, contradiction_wins=always)
        assert claim.grounded and not claim.disputed


@pytest.mark.parametrize(
    ("support", "contradiction", "always", "source"),
    [(0.99, 0.8, False, "for"), (0.8, 0.99, False, "against"), (0.99, 0.8, True, "against")],
)
def test_two_strong_sides_are_a_dispute(support, contradiction, always, source):
    claim = dispute(support, contradiction, contradiction_wins=always)
    assert (claim.disputed, claim.source_id, claim.grounded) == (True, source, source == "for")


def test_no_wild_confidence_reaches_the_score():
    assert check(EXTRACTED, verdict(95)).overall_score == 0.95
    with pytest.raises(JudgeError):
        check(EXTRACTED, verdict(float("nan")))


def test_the_excerpt_comes_from_the_document_and_not_from_the_model(store):
    llm = ScriptedLLM(EXTRACTED, verdict(excerpt="An invented quotation."))
    result = FactChecker(store, llm).check(CLAIM, ["buried"])
    claim = result.claims[0]
    assert claim.source_excerpt == store.get("buried").content[slice(*claim.excerpt_span)] == CLAIM
    assert "invented" not in json.dumps(result.to_dict())


def test_later_markers_land_after_their_sentences_too():
    facts = [f"Pier P{n} stands on rock." for n in range(12)]
    theirs = ForeignStore(*[(f"d{n}", fact, 0.9) for n, fact in enumerate(facts)])
    annotated = FactChecker(theirs, RuleLLM(), top_k=12).check(" ".join(facts)).annotated_text
    body, _ = annotated.split("\n\n---\n")
    assert body == " ".join(f"{fact}[{n}]" for n, fact in enumerate(facts, 1))


@pytest.mark.parametrize("search_type", ["hybrid", "keyword", "vector"])
def test_nonsense_does_not_pass_the_threshold(store, search_type):
    llm = RuleLLM()
    FactChecker(store, llm, search_type=search_type).check("Purple llamas juggle long sonatas.")
    assert llm.passages == []


def test_a_named_document_is_found_however_low_it_ranks(store):
    assert "buried" not in [hit.document_id for hit in store.query(CLAIM, k=50)]
    theirs = ForeignStore(*[(f"echo-{n}", CLAIM, 0.9) for n in range(60)], ("buried", CLAIM, 0.4))
    for database in (store, theirs):
        checker = FactChecker(database, RuleLLM(), top_k=1)
        assert checker.check(CLAIM, ["buried"]).claims[0].source_id == "buried"


def test_an_unknown_source_is_reported(store):
    result = FactChecker(store, RuleLLM()).check(CLAIM, ["buried", "burried"])
    assert result.unknown_sources == ["burried"] and "burried" in result.citation_text


def test_top_k_holds_for_each_database():
    databases = [
        ForeignStore(*[(f"d{n}", f"{name} {n}", score) for n in range(4)], name=name)
        for name, score in [("high", 0.9), ("low", 0.4)]
    ]
    claim = FactChecker(databases, RuleLLM(), top_k=2).check(CLAIM).claims[0]
    assert [e.database_name for e in claim.evidence] == ["high", "high", "low", "low"]


def test_an_async_client_serves_plain_calls_notebooks_and_event_loops():
    openai = pytest.importorskip("openai")

    async def in_a_notebook():
        return checker.check(CLAIM)

    with HostedAPI() as api:
        client = openai.AsyncOpenAI(api_key="k", base_url=api.url)
        checker = FactChecker(ForeignStore(*ONE), client)
        results = [
            checker.check(CLAIM),
            asyncio.run(checker.check_async(CLAIM)),
            asyncio.run(in_a_notebook()),
            asyncio.run(checker.check_async(CLAIM)),
        ]
    assert [result.overall_score for result in results] == [0.9] * 4
    assert len(api.requests) == 5  # an extraction each, one verdict, and no retry


def test_thoughts_and_a_claims_object_are_read():
    thought = "<think>Let me see [1].</think>\n"
    assert check(f'{thought}{{"claims": {EXTRACTED}}}', thought + verdict()).overall_score == 0.9


class Misquoting(RuleLLM):
    """Names each sentence by a loose quotation, and not by its number."""

    async def complete(self, system, user):
        reply = json.loads(await super().complete(system, user))
        for claim in reply.get("claims", ()):
            claim["sentence"] = claim["claim"].lower().replace("the ", "")
        return json.dumps(reply)


def work_to_check(pages):
    """Function calls made and characters sent, for pages of 3,000 characters."""
    sentence = "The survey of plot {0} found that the wall beside gate {0} had stood for ages."
    facts = [sentence.format(10_000 + n) for n in range(pages * 37)]
    text = "\n\n".join(" ".join(facts[at : at + 6]) for at in range(0, len(facts), 6))
    llm = Misquoting(lambda passage, claim: ("supports", 0.9))
    checker = FactChecker(ForeignStore(*ONE), llm)
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        result = asyncio.run(checker.check_async(text))
    finally:
        sys.setprofile(None)
    assert len(text) >= pages * 3000
    assert [claim.original_sentence for claim in result.claims] == facts
    assert len(re.findall(r"ages\.\[1\]", result.annotated_text)) == len(facts)
    return calls, len(json.dumps(llm.asked))


def test_a_hundred_pages_are_checked_whole_with_work_in_proportion():
    work_to_check(1)  # imports are no part of it
    for small, large in zip(work_to_check(10), work_to_check(100), strict=True):
        assert large < 11 * small

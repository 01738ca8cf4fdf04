"""The library's promises to its users: each argument of FactChecker, and each field of a result."""

import asyncio
import inspect
import json
import subprocess
import sys

import pytest

from fr_hpc import ClaimResult, FactChecker, FactCheckResult, LocalVectorDB, Polarity
from fr_hpc.validation import LLMProvider
from tests.standins.foreign_store import ForeignStore
from tests.standins.hosted_api import HostedAPI
from tests.standins.rule_llm import RuleLLM, ScriptedLLM

LEAVE = "Staff get 25 days of paid leave."
WRONG_LEAVE = "Staff get 40 days of paid leave."
OFFICE = "The office opens at 8 on weekdays."
UNKNOWN = "Penguins nest on sea ice."
DOCUMENTS = {
    "leave": f"This policy applies from March. {LEAVE} Unused holiday lapses in December.",
    "office": f"{OFFICE} Visitors sign in at the desk.",
    "copy": f"As the handbook says: {LEAVE}",
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = LocalVectorDB(tmp_path_factory.mktemp("stores") / "knowledge.db")
    store.upsert(list(DOCUMENTS.values()), ids=list(DOCUMENTS))
    return store


def rated(confidences):
    """An LLM that supports any claim with each passage's own confidence."""
    return RuleLLM(lambda passage, claim: ("supports", confidences[passage]))


def test_the_signature_is_that_of_localvectordb():
    parameters = inspect.signature(FactChecker).parameters.values()
    positional = [(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert positional[1:] == [
        ("llm", None),
        ("model", None),
        ("similarity_threshold", 0.3),
        ("min_grounding_score", 0.7),
        ("search_type", "hybrid"),
        ("top_k", 5),
        ("max_concurrent", 5),
    ]


def test_importing_the_library_loads_no_model_and_no_sdk():
    code = "from fr_hpc import *; from fr_hpc.validation import *; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "openai", "anthropic", "google.genai", "ollama", "aiohttp"} & set(loaded)


def test_databases_may_be_several_and_need_not_be_ours(store):
    theirs = ForeignStore(("birds", f"Birds vary. {UNKNOWN}", 0.8))
    office, penguins = FactChecker([store, theirs], RuleLLM()).check(f"{OFFICE} {UNKNOWN}").claims
    assert (office.database_name, office.source_id) == (store.name, "office")
    assert (penguins.database_name, penguins.source_id) == ("theirs", "birds")
    assert (penguins.similarity, penguins.excerpt_span) == (0.8, (12, 12 + len(UNKNOWN)))


def test_without_an_llm_the_embedded_models_check(store):
    result = FactChecker(store).check(f"{OFFICE} {WRONG_LEAVE} {UNKNOWN}")
    assert [claim.polarity for claim in result.claims] == ["supports", "contradicts", "unrelated"]


def test_an_sdk_client_is_called_with_the_model_named(store):
    openai = pytest.importorskip("openai")
    with HostedAPI() as api:
        client = openai.OpenAI(api_key="k", base_url=api.url)
        assert FactChecker(store, client, "my-model").check(OFFICE).claims[0].grounded
    assert {request["body"]["model"] for request in api.requests} == {"my-model"}


def test_anything_with_complete_is_a_provider():
    assert isinstance(RuleLLM(), LLMProvider)
    assert not isinstance(object(), LLMProvider)


@pytest.mark.parametrize(("threshold", "judged"), [(0.3, ["near"]), (0.2, ["near", "far"])])
def test_only_chunks_at_the_similarity_threshold_are_judged(threshold, judged):
    llm = RuleLLM()
    theirs = ForeignStore(("a", "near", 0.3), ("b", "far", 0.29))
    FactChecker(theirs, llm, similarity_threshold=threshold).check(LEAVE)
    assert llm.passages == judged


@pytest.mark.parametrize(("least", "grounded"), [(0.75, True), (0.76, False)])
def test_support_grounds_from_min_grounding_score_up(least, grounded):
    checker = FactChecker(ForeignStore(("a", "p", 1)), rated({"p": 0.75}), None, 0.3, least)
    claim = checker.check(LEAVE).claims[0]
    assert (claim.grounded, claim.confidence) == (grounded, 0.75 if grounded else 0.0)


@pytest.mark.parametrize(
    ("search_type", "finds"), [("vector", True), ("keyword", False), ("hybrid", True)]
)
def test_only_a_search_by_meaning_finds_other_words(store, search_type, finds):
    theirs = ForeignStore()
    checker = FactChecker([store, theirs], RuleLLM(), None, 0.1, search_type=search_type)
    claim = checker.check("Employees receive vacation time.").claims[0]
    assert ("leave" in [evidence.source_id for evidence in claim.evidence]) == finds
    assert theirs.queries[0]["search_type"] == search_type


def test_top_k_chunks_are_judged_for_a_claim():
    llm = RuleLLM()
    theirs = ForeignStore(*[(f"d{n}", f"p{n}", 0.9) for n in range(9)])
    FactChecker(theirs, llm, top_k=3).check(LEAVE)
    assert llm.passages == ["p0", "p1", "p2"]


@pytest.mark.parametrize("most", [1, 4])
async def test_max_concurrent_claims_are_under_way_at_once(most):
    full = asyncio.Event()

    class Crowded(RuleLLM):
        inside = peak = 0

        async def complete(self, system, user):
            if "passages" in json.loads(user):
                self.inside += 1
                self.peak = max(self.peak, self.inside)
                if self.inside == most:
                    full.set()
                await full.wait()
                for _ in range(50):
                    await asyncio.sleep(0)
                self.inside -= 1
            return await super().complete(system, user)

    llm = Crowded()
    checker = FactChecker(ForeignStore(("a", "p", 1)), llm, max_concurrent=most)
    text = " ".join(f"Room {n} is free." for n in range(12))
    assert len((await asyncio.wait_for(checker.check_async(text), 60)).claims) == 12
    assert llm.peak == most


def test_sources_that_ground_a_claim_end_the_search(store):
    claim = FactChecker(store, RuleLLM()).check(LEAVE, ["copy"]).claims[0]
    assert [evidence.source_id for evidence in claim.evidence] == ["copy"]


@pytest.mark.parametrize(("stay", "source"), [(False, "office"), (True, None)])
def test_other_documents_come_next_unless_told_to_stay(store, stay, source):
    checker = FactChecker(store, RuleLLM(), stay_within_sources=stay)
    assert checker.check(OFFICE, sources=["leave"]).claims[0].source_id == source


def test_polarity_is_a_string():
    assert list(Polarity) == ["supports", "contradicts", "unrelated"]
    assert json.dumps(Polarity.SUPPORTS) == '"supports"'


async def test_a_result_has_each_claim_in_order_whichever_way_it_is_called(store):
    text = f"{UNKNOWN} Is that so? {OFFICE}"
    result = await FactChecker(store, RuleLLM()).check_async(text)
    assert isinstance(result, FactCheckResult) and isinstance(result.claims[0], ClaimResult)
    assert [claim.claim for claim in result.claims] == [UNKNOWN, OFFICE]
    assert result == FactChecker(store, RuleLLM()).check(text)


@pytest.mark.parametrize(
    ("text", "score", "contradicted"),
    [
        (f"{LEAVE} {OFFICE} {UNKNOWN}", 0.6, False),
        (f"{OFFICE} {WRONG_LEAVE}", 0.0, True),
        (UNKNOWN, 0.0, False),
        ("How can I help?", 1.0, False),
    ],
)
def test_the_overall_score_and_whether_anything_is_contradicted(store, text, score, contradicted):
    result = FactChecker(store, RuleLLM()).check(text)
    assert (result.overall_score, result.has_contradictions) == (pytest.approx(score), contradicted)


def test_citation_text_names_sources_contradictions_and_ungrounded_claims(store):
    result = FactChecker(store, RuleLLM()).check(f"{OFFICE} {WRONG_LEAVE} {UNKNOWN}")
    sources, contradictions, ungrounded = result.citation_text.split("\n\n")
    assert f"- office ({store.name})" in sources
    assert WRONG_LEAVE in contradictions and LEAVE in contradictions
    assert ungrounded == f'Ungrounded claims:\n- "{UNKNOWN}"\n  Nothing was found on this.'


def test_annotated_text_marks_only_grounded_claims(store):
    checker = FactChecker(store, RuleLLM())
    assert checker.check(f"{OFFICE} {WRONG_LEAVE}").annotated_text == (
        f'{OFFICE}[1] {WRONG_LEAVE}\n\n---\n[1] office ({store.name}): "{OFFICE}"'
    )
    assert checker.check(UNKNOWN).annotated_text is None


def test_a_claim_keeps_the_sentence_that_it_came_from():
    llm = ScriptedLLM(json.dumps([{"sentence": 2, "claim": "Ada was born in 1815."}]))
    claim = FactChecker(ForeignStore(), llm).check("Meet Ada. She was born in 1815.").claims[0]
    assert (claim.claim, claim.original_sentence, claim.span) == (
        "Ada was born in 1815.",
        "She was born in 1815.",
        (10, 31),
    )


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (LEAVE, (True, False, Polarity.SUPPORTS, 0.9, "a", LEAVE)),
        (WRONG_LEAVE, (False, True, Polarity.CONTRADICTS, 0.0, "a", LEAVE)),
        (UNKNOWN, (False, False, Polarity.UNRELATED, 0.0, None, None)),
    ],
)
def test_the_three_verdicts(text, verdict):
    c = FactChecker(ForeignStore(("a", LEAVE, 0.5)), RuleLLM()).check(text).claims[0]
    found = (c.grounded, c.contradiction, c.polarity, c.confidence, c.source_id, c.source_excerpt)
    assert found == verdict


def test_the_best_supporting_chunk_decides_and_all_are_kept_as_evidence():
    theirs = ForeignStore(("near", "p", 0.9), ("sure", "q", 0.4))
    claim = FactChecker(theirs, rated({"p": 0.75, "q": 0.875})).check(LEAVE).claims[0]
    assert (claim.confidence, claim.source_id, claim.similarity) == (0.875, "sure", 0.4)
    assert [(e.passage, e.supports, e.contradicts, e.unrelated) for e in claim.evidence] == [
        ("p", 0.75, 0.0, 0.25),
        ("q", 0.875, 0.0, 0.125),
    ]

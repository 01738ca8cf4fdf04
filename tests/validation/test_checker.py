"""The checker around a scripted judge: contexts, given claims, failures and concurrency."""

import asyncio
import json
import math
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fr_hpc import (
    CheckError,
    ExtractionError,
    FactChecker,
    FactCheckResult,
    JudgeError,
    SettingsError,
)
from fr_hpc.models.batching import Batcher
from fr_hpc.validation.verdicts import derive_again
from tests.standins.foreign_store import ForeignStore

MILL = "The mill opened in 1902."
BEES = "Ada kept bees."


class Verbatim:
    """Supports a claim that the passage holds word for word, and fails on the word "poison"."""

    def __init__(self):
        self.pairs = []

    async def judge(self, pairs):
        self.pairs += pairs
        await asyncio.sleep(0)
        if any("poison" in pair.claim for pair in pairs):
            raise ValueError("poisoned")
        return [(0.9, 0, 0.1) if claim in passage else (0, 0, 1) for passage, claim in pairs]


class Scripted:
    def __init__(self, answers):
        self.answers = answers

    async def judge(self, pairs):
        return [self.answers[pair.passage] for pair in pairs]


def test_contexts_need_no_store_and_are_quoted_at_their_offsets():
    context = "Filler stands here. " * 200 + MILL
    result = FactChecker([], judge=Verbatim()).check(MILL, contexts=[BEES, context])
    [claim] = result.claims
    assert (claim.source_id, claim.database_name) == ("context-2", "contexts")
    assert context[slice(*claim.excerpt_span)] == claim.source_excerpt == MILL


@pytest.mark.parametrize(("stay", "second"), [(False, "bees"), (True, None)])
def test_only_what_the_contexts_leave_open_is_searched_for(stay, second):
    store = ForeignStore(("bees", BEES, 0.9))
    checker = FactChecker(store, judge=Verbatim(), stay_within_sources=stay)
    result = checker.check(f"{MILL} {BEES}", contexts=[{"id": "own", "text": MILL}])
    assert [claim.source_id for claim in result.claims] == ["own", second]
    assert [query["text"] for query in store.queries] == ([] if stay else [BEES])


def test_given_claims_get_one_result_each_in_order():
    given = [BEES, "Why?", MILL, BEES]
    result = FactChecker([], judge=Verbatim()).check(MILL, claims=given, contexts=[BEES])
    assert [claim.claim for claim in result.claims] == given
    assert [claim.grounded for claim in result.claims] == [True, False, False, True]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (" \n", {"contexts": [MILL]}, "empty"),
        ("\u200b\ufeff", {"contexts": [MILL]}, "empty"),
        ("...", {"contexts": [MILL]}, "empty"),
        ("", {"contexts": [MILL], "claims": []}, "empty"),
        (MILL, {"contexts": [MILL], "claims": [MILL, " "]}, "Claim 2 is empty"),
        (MILL, {}, "nothing to check against"),
    ],
)
def test_nothing_to_check_is_an_error_and_no_score(text, options, message):
    with pytest.raises(CheckError, match=message):
        FactChecker([], judge=Verbatim()).check(text, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topk": 3}, "Did you mean 'top_k'"),
        ({"top_k": 0}, "top_k"),
        ({"min_grounding_score": math.nan}, "min_grounding_score"),
        ({"search_type": "fuzzy"}, "hybrid"),
        ({"model": "some-llm"}, "nli_model"),
        ({"judge": print}, "`judge` method"),
        ({"judge": "nil"}, "Choose from: .*nli"),
        ({"databases": "kb"}, "LocalVectorDB"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(SettingsError, match=message):
        FactChecker(**{"databases": [], **options})


@pytest.mark.parametrize(
    "answer", [(math.nan, 0, 0), (95, 0, 5), (1, 1, 1), (-0.5, 0.5, 1), (1, 0), None, "yes"]
)
def test_what_is_no_probability_never_reaches_a_score(answer):
    with pytest.raises(JudgeError, match="not three probabilities"):
        FactChecker([], judge=Scripted({MILL: answer})).check(MILL, contexts=[MILL])


def test_the_failures_of_a_users_own_parts_are_typed():
    class Broken:
        name = "broken"

        async def extract(self, text, question=None):
            raise OSError("down")

        def query(self, text, **options):
            raise OSError("down")

    with pytest.raises(ExtractionError, match="down"):
        FactChecker([], judge=Verbatim(), extractor=Broken()).check(MILL, contexts=[MILL])
    with pytest.raises(CheckError, match="'broken' failed with OSError"):
        FactChecker(Broken(), judge=Verbatim()).check(MILL)


async def test_a_pair_is_judged_once_however_many_ask_for_it():
    judge = Verbatim()
    checker = FactChecker(ForeignStore(("mill", MILL, 0.9)), judge=judge, max_concurrent=50)
    await asyncio.gather(*(checker.check_async(f"{MILL} {MILL}") for _ in range(9)))
    await checker.check_async(MILL)
    assert judge.pairs == [(MILL, MILL)]
    assert checker.counts == {"claims": 19, "pairs": 1}
    assert set(checker.stage_seconds) == {"claims", "search", "evidence", "judge"}


async def test_a_failing_text_spares_one_that_shares_its_pair():
    checker = FactChecker([], judge=Verbatim())
    bad, good = await asyncio.gather(
        checker.check_async(f"{MILL} It sold poison.", contexts=[MILL]),
        checker.check_async(MILL, contexts=[MILL]),
        return_exceptions=True,
    )
    assert isinstance(bad, JudgeError)
    assert good.overall_score == 0.9


async def test_calls_share_a_batch_off_the_loop_and_a_fault_stays_with_its_call():
    batches = []

    def invert(numbers):
        assert threading.current_thread() is not threading.main_thread()
        batches.append(numbers)
        return [1 / number for number in numbers]

    batcher = Batcher(invert, 100)
    calls = [batcher.run(numbers) for numbers in ([1, 2], [0], [4])]
    first, second, third = await asyncio.gather(*calls, return_exceptions=True)
    assert batches[0] == [1, 2, 0, 4]
    assert (first, type(second), third) == ([1, 0.5], ZeroDivisionError, [0.25])


def test_one_checker_serves_many_threads_and_loops():
    checker = FactChecker(ForeignStore(("mill", MILL, 0.9)), judge=Verbatim(), max_concurrent=2)

    def score(number):
        text = f"{MILL} Wheel {number} turns. Stone {number} grinds."
        result = checker.check(text) if number % 2 else asyncio.run(checker.check_async(text))
        return result.overall_score

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(score, range(40))) == [pytest.approx(0.3)] * 40


probabilities = st.tuples(*[st.integers(0, 20)] * 3).filter(any)


@given(
    st.lists(probabilities.map(lambda p: [n / sum(p) for n in p]), min_size=3, max_size=3),
    st.fixed_dictionaries(
        {
            "min_grounding_score": st.floats(0, 1),
            "min_contradiction_score": st.floats(0, 1),
            "contradiction_wins": st.booleans(),
        }
    ),
    st.sampled_from([None, ["a"]]),
)
def test_verdicts_derived_again_are_those_of_a_fresh_check(answers, settings, sources):
    store = ForeignStore(*[(name, f"{name} mill.", 0.5) for name in "abc"])
    judge = Scripted({f"{name} mill.": each for name, each in zip("abc", answers, strict=True)})
    strictest = FactChecker(store, judge=judge, min_grounding_score=1, contradiction_wins=True)
    kept = json.loads(json.dumps(strictest.check(MILL, sources).to_dict()))
    other = FactChecker(store, judge=judge, **settings)
    derived = derive_again(FactCheckResult.from_dict(kept), MILL, other.settings)
    fresh = other.check(MILL, sources)
    for result in (derived, fresh):
        result.claims[0].evidence = []  # The stricter check may have searched further.
        # Only a fresh check asks about what it flags, and so may quote it more closely.
        result.claims[0].source_place = result.claims[0].reason = None
        result.claims[0].unsupported_spans = []
    assert (derived.claims, derived.overall_score) == (fresh.claims, fresh.overall_score)


def test_another_judge_than_the_embedded_one_loads_no_torch():
    program = f"""
import sys, fr_hpc
class Agreeing:
    async def judge(self, pairs):
        return [(1, 0, 0)] * len(pairs)
assert fr_hpc.FactChecker([], judge=Agreeing()).check({MILL!r}, contexts=[{MILL!r}]).overall_score
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)

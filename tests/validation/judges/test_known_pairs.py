import asyncio
from types import SimpleNamespace

import pytest

from fr_hpc.errors import JudgeError, UntrustedError
from fr_hpc.validation import BaseJudge, Pair, Probabilities
from fr_hpc.validation.judges.known_pairs import SUPPORTED, Watch
from fr_hpc.validation.settings import CheckSettings


def sound(pair):
    return 0.9 if pair.claim in pair.passage else 0.05


def garbled(pair):
    raise JudgeError("It said <html>.")


class Fickle(BaseJudge):
    def __init__(self, support=sound):
        super().__init__("fickle", CheckSettings())
        self.support, self.requests = support, 0

    async def judge(self, pairs):
        await asyncio.sleep(0)
        self.requests += len(pairs)
        return [Probabilities(p, 0, 1 - p) for p in map(self.support, pairs)]

    async def ask(self, count):
        for _ in range(count):
            await self.memory.ask([Pair("Text.", f"Claim {self.requests}.")])


@pytest.mark.parametrize(
    ("support", "why"),
    [
        (lambda _: 0.95, "says yes to everything"),
        (lambda _: 0.02, "says no to everything"),
        (lambda pair: 1 - sound(pair), "says (yes|no)"),
        (lambda _: float("nan"), "no usable answer"),
        (garbled, "no usable answer: It said <html>"),
    ],
)
@pytest.mark.parametrize("after", [0, 5])
async def test_a_broken_judge_is_stopped_at_its_start_or_soon_after_it_breaks(support, why, after):
    judge = Fickle()
    watch = Watch(judge)
    await judge.ask(after)
    judge.support = lambda pair: sound(pair) if pair.passage == "Text." else support(pair)
    with pytest.raises(UntrustedError, match=f"'fickle'.*{why}"):
        await judge.ask(300)
    assert judge.memory.pairs_judged == (200 if after else 0)
    judge.support = sound
    with pytest.raises(UntrustedError):
        await watch.quiz()


async def test_a_sound_judge_pays_two_pairs_in_two_hundred_which_are_not_counted():
    judge = Fickle()
    Watch(judge)
    await asyncio.gather(*(judge.memory.ask([Pair("Text.", f"{n}")]) for n in range(1000)))
    assert (judge.memory.pairs_judged, judge.requests) == (1000, 1010)


@pytest.mark.parametrize("is_sound", [True, False])
async def test_a_trial_that_is_begun_early_is_held_once_and_still_stops_the_first_pair(is_sound):
    judge = Fickle(sound if is_sound else lambda _: 0.95)
    watch = Watch(judge)
    watch.begin()
    watch.begin()
    while judge.requests < 2:
        await asyncio.sleep(0)
    if is_sound:
        await judge.ask(1)
        assert judge.requests == 2 + 1
    else:
        with pytest.raises(UntrustedError, match="says yes to everything"):
            await judge.ask(1)
        assert judge.memory.pairs_judged == 0


async def test_one_slip_or_an_unsure_judge_stops_nothing(caplog):
    await Watch(Fickle(lambda pair: 0.0 if pair == SUPPORTED[0] else sound(pair))).quiz()
    assert not caplog.text
    await Watch(Fickle(lambda _: 0.33)).quiz()
    assert "'fickle' is unsure" in caplog.text


async def test_no_answer_of_a_restarted_server_stands_before_its_trial():
    judge, server = Fickle(), SimpleNamespace(restarts=0, spec=SimpleNamespace(slots=8))
    Watch(judge, server)
    await judge.ask(1)

    def restarted_with_other_weights(pair):
        server.restarts = 1
        return 0.95

    judge.support = restarted_with_other_weights
    with pytest.raises(UntrustedError):
        await judge.ask(1)


async def test_a_server_with_many_slots_is_tried_often_and_one_changed_answer_is_enough():
    judge = Fickle()
    Watch(judge, SimpleNamespace(restarts=0, spec=SimpleNamespace(slots=256)))
    await judge.ask(1)
    before, judge.support = judge.requests, lambda _: 0.95
    with pytest.raises(UntrustedError):
        await judge.ask(300)
    assert judge.requests - before + 256 <= 300

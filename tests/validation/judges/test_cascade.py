import pytest

from fr_hpc import FactChecker, SettingsError
from fr_hpc.validation import BaseJudge, Probabilities
from fr_hpc.validation.settings import CheckSettings

YES, AGAINST, SILENT = (0.97, 0.01, 0.02), (0.01, 0.97, 0.02), (0.01, 0.01, 0.98)


class Scripted(BaseJudge):
    def __init__(self, name, answers, is_two_way=False):
        super().__init__(name, CheckSettings())
        self.answers, self.is_two_way, self.read = answers, is_two_way, []

    async def judge(self, pairs):
        self.read += [pair.claim for pair in pairs]
        return [Probabilities(*self.answers[pair.claim]) for pair in pairs]


def verdicts(*judges, **settings):
    checker = FactChecker([], judge=list(judges), **settings)
    result = checker.check("", claims=list(judges[0].answers), contexts=["a b c d e"])
    assert checker.counts["pairs"] == sum(len(judge.read) for judge in judges)
    return {c.claim: (c.polarity, [e.judge for e in c.evidence]) for c in result.claims}


def test_the_next_judge_reads_only_what_is_in_doubt_and_has_the_last_word():
    doubts = {"d": (0.75, 0.1, 0.15), "e": (0.1, 0.5, 0.4)}
    first = Scripted("first", {"a": YES, "b": AGAINST, "c": SILENT} | doubts)
    second = Scripted("second", {"d": SILENT, "e": (0.5, 0.1, 0.4)})
    third = Scripted("third", {"e": YES})
    assert verdicts(first, second, third) == {
        "a": ("supports", ["first"]),
        "b": ("contradicts", ["first"]),
        "c": ("unrelated", ["first"]),
        "d": ("unrelated", ["second"]),
        "e": ("supports", ["third"]),
    }
    assert (second.read, third.read) == (["d", "e"], ["e"])


def test_the_range_of_doubt_is_a_setting():
    first, second = Scripted("first", {"a": YES}), Scripted("second", {"a": SILENT})
    assert verdicts(first, second, cascade_doubt=(0.1, 0.99)) == {"a": ("unrelated", ["second"])}
    with pytest.raises(SettingsError, match="lower end first"):
        verdicts(first, second, cascade_doubt=(0.9, 0.1))


def test_what_a_two_way_judge_rejects_can_be_contradicted_but_not_grounded():
    no = (0.02, 0, 0.98)
    first = Scripted("first", {"a": (0.98, 0, 0.02), "b": no, "c": no}, is_two_way=True)
    also_two_way = Scripted("second", {}, is_two_way=True)
    three_way = Scripted("third", {"b": AGAINST, "c": YES})
    assert verdicts(first, also_two_way, three_way) == {
        "a": ("supports", ["first"]),
        "b": ("contradicts", ["first", "third"]),
        "c": ("unrelated", ["first"]),
    }


@pytest.mark.parametrize(
    ("judge", "message"),
    [([], "empty list"), (["factgc", "nli"], "factcg"), (["nli", 3], "async `judge` method")],
)
def test_a_bad_list_is_refused(judge, message):
    with pytest.raises(SettingsError, match=message):
        FactChecker([], judge=judge)

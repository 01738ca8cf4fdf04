"""Words cast doubt on a small model's support, and never add to it."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fr_hpc import FactChecker
from fr_hpc.text.language import is_foreign
from fr_hpc.validation import Pair, Probabilities
from fr_hpc.validation.judges.calibration import calibrated
from fr_hpc.validation.judges.doubts import DOUBTS, doubts_about
from fr_hpc.validation.judges.nli import NLIJudge
from fr_hpc.validation.judges.questions import as_a_statement
from fr_hpc.validation.settings import CheckSettings


@pytest.mark.parametrize("doubt", DOUBTS, ids=lambda doubt: doubt.name)
def test_each_rule_fires_on_its_example_and_not_on_its_counterexample(doubt):
    assert doubts_about(doubt.example) == [doubt.name]
    assert not any(doubt.finds(doubt.counterexample))


def test_the_manual_names_each_rule():
    manual = (Path(__file__).parents[3] / "docs/verdicts.md").read_text("utf-8")
    assert [doubt.name for doubt in DOUBTS if f"| `{doubt.name}` |" not in manual] == []


class Credulous(NLIJudge):
    def load(self):
        pass

    async def judge(self, pairs):
        return [Probabilities(0.99, 0, 0.01) for _ in pairs]


@pytest.mark.parametrize("doubt", DOUBTS, ids=lambda doubt: doubt.name)
@pytest.mark.parametrize("calibrate", [True, False])
def test_evidence_keeps_the_rule_that_fired_and_calibrate_turns_each_off(doubt, calibrate):
    passage, claim = doubt.example
    checker = FactChecker([], judge=Credulous("nli", CheckSettings(calibrate=calibrate)))
    [result] = checker.check(claim, claims=[claim], contexts=[passage]).claims
    assert result.grounded is not calibrate
    assert result.evidence[0].doubts == [doubt.name] * calibrate


@pytest.mark.parametrize(
    ("passage", "claim"),
    [
        ("The cap is $2,500.", "The cap is €2,500."),
        ("The cap is 200 KB.", "The cap is 200 MB."),
        ("Notice is 3 weeks.", "Notice is three months."),
        ("It has 5 million users.", "It has 5 billion users."),
        ("It opens at 8 am.", "It opens at 8 pm."),
        ("It ends on 31 March.", "It ends on May 31."),
        ("It holds 10⁶ cells.", "It holds 106 cells."),
        ("Staff get 22 days plus 9 holidays.", "That is 33 days."),
        ("Staff get 22 days, to be taken by July 30.", "That is 30 paid days."),
        ("It has 20 rooms.", "It has about 200 rooms."),
        ("Pass --force or -t.", "Pass -f."),
        ("It needs Python 3.8+.", "It needs Python 3.6+."),
        ("Set stream=True.", "Set streaming=True."),
        ("Set max_bytes.", "Set max_size."),
        ("Oak. extras: Take Out: unknown; WiFi: yes.", "It offers takeout and WiFi."),
        ("Ambience: upscale: no; casual: yes.", "It is casual and upscale."),
    ],
)
def test_a_detail_that_the_passage_lacks_is_seen(passage, claim):
    assert doubts_about(Pair(passage, claim))


@pytest.mark.parametrize(
    ("passage", "claim"),
    [
        ("The cap is 2500 dollars.", "The cap is $2,500."),
        ("Notice is two weeks.", "Notice is 14 days."),
        ("It is renewed once a year.", "It is renewed every 12 months."),
        ("Monday: 17:0-21:0", "It is open from 5 to 9 pm."),
        ("It has 1,520,000 users.", "It has 1.5 million users."),
        ("It has 212 rooms.", "It has more than 200 rooms."),
        ("It opened in 1994.", "It opened in the 1990s."),
        ("Ambience: upscale: no; casual: yes.", "It is casual, not upscale."),
        ("Feature: SSO; Basic: no; Pro: yes.", "Pro has SSO."),
        ("Feature: SSO; Basic: no. Feature: Seats; Basic: 5.", "Basic has 5 seats."),
        ("Stars: 4.0", "It has a 4-star rating."),
        ("Interleukin six rose.", "One marker, IL-6, rose, as passage 3 says."),
        ("Leave is 25 days.", "Is leave 30 days? No."),
    ],
)
def test_another_wording_of_the_same_detail_is_not_doubted(passage, claim):
    assert not doubts_about(Pair(passage, claim))


@given(st.tuples(*[st.integers(0, 1000)] * 3).filter(any), st.booleans())
def test_shared_words_never_raise_the_models_support(numbers, is_all_given):
    raw = Probabilities(*(number / sum(numbers) for number in numbers))
    answer = calibrated(Pair("Ada taught Tom.", "Tom taught Ada."), raw, is_all_given)
    assert answer.supports <= raw.supports
    assert sum(answer) == pytest.approx(1) and min(answer) >= 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Die Kantine ist montags geschlossen.", True),
        ("El museo abrió en 1962.", True),
        ("水車は1902年に開いた。", True),
        ("Simón Bolívar is known as El Libertador.", False),
        ("Metformin reduces hepatic gluconeogenesis.", False),
        ("São Paulo", False),
        ("1902", False),
    ],
)
def test_only_what_is_plainly_not_english_counts_as_foreign(text, expected):
    assert is_foreign(text) is expected


@pytest.mark.parametrize(
    ("claim", "read"),
    [
        ("Do I have to apply? No.", "You do not have to apply."),
        ("What is the capital of Vennland? Harlow", "The capital of Vennland is Harlow."),
        ("Who built the mill? Tom Reed.", "Tom Reed built the mill."),
        ("Can temps join? Yes.", None),
        ("Who did Ada marry? Tom", None),
        ("What is the fee? It is 5 euros.", None),
    ],
)
def test_a_short_answer_is_read_as_a_statement_only_where_that_is_plain(claim, read):
    assert as_a_statement(claim) == (read or claim)


@pytest.mark.parametrize(
    ("second", "claim", "doubts"),
    [
        ("Truck | Load\n--- | ---\nVolvo | 12", "Mara drives the Volvo.", ["two tables"]),
        ("Truck | Load\n--- | ---\nVolvo | 12", "Mara is 41 and the Volvo takes 12.", []),
        ("Truck | Depot\n--- | ---\nVolvo | North", "Mara drives the Volvo.", []),
    ],
)
def test_rows_of_two_tables_make_one_fact_only_through_a_shared_cell(second, claim, doubts):
    class NeedsBoth(Credulous):
        async def judge(self, pairs):
            are_both = ("Mara" in passage and "Volvo" in passage for passage, _ in pairs)
            return [Probabilities(float(both), 0, float(not both)) for both in are_both]

    tables = f"Driver | Age | Depot\n--- | --- | ---\nMara | 41 | North\n\n{second}"
    checker = FactChecker([], judge=NeedsBoth("nli", CheckSettings()))
    [result] = checker.check(claim, contexts=[tables]).claims
    assert (result.evidence[0].doubts, result.grounded) == (doubts, not doubts)

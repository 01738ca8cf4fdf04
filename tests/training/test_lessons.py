"""What is kept back, and what the rest teaches."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fr_hpc.errors import InputError
from fr_hpc.training.answers import LabelledAnswer
from fr_hpc.training.lessons import lessons_from
from fr_hpc.training.split import Split, split
from fr_hpc.validation.results import ClaimResult, Evidence
from fr_hpc.validation.roles import Probabilities
from fr_hpc.validation.settings import CheckSettings


def sentence(number):
    return f"Rule r{number} lets night porters borrow green ladders during March."


def evidence(passage, source="doc", chances=(0.9, 0.05, 0.05), start=0, **more):
    fields = {"judge": "big", "raw": Probabilities(*chances)} | more
    return Evidence(passage, *chances, source, "db", 0.5, passage, (start, start + 1), **fields)


def answer(claim, label, *found, gold=(), contexts=None):
    claims = [ClaimResult(claim, False, 0, evidence=list(found))]
    record = {"text": claim, "contexts": contexts}
    return LabelledAnswer(0, record, claims, [label], list(gold), True, True, group="one")


def taught(answers, teacher=None):
    everything = Split(answers, [], "documents", lambda *_: True)
    return lessons_from(everything, teacher, [CheckSettings()], 0)


@given(st.integers(0, 1000), st.sampled_from([1, 3, 70, 140]))
def test_no_sentence_is_on_both_sides(seed, documents):
    answers = []
    for n in range(140):  # Passages overlap, also across documents.
        passage = evidence(f"{sentence(n)} {sentence(n + 1)}", f"doc{n % documents}", start=70 * n)
        further = evidence(sentence(139 - n), "another", scope="sources")
        label = "supports" if n % 2 else "unrelated"
        answers.append(answer(f"Claim {n}.", label, passage, further))
    parts = split(answers, seed)
    assert parts.by == ("documents" if documents > 3 else "passages")
    assert 20 <= len(parts.kept) <= 28
    assert len(parts.kept) + len(parts.learned) == len(answers)
    kept = " ".join(e.passage for each in parts.kept for e in each.claims[0].evidence)
    learned = " ".join(each.passage for each in lessons_from(parts, None, [CheckSettings()], seed))
    assert learned
    assert not [n for n in range(141) if sentence(n) in kept and sentence(n) in learned]


def test_of_a_lone_handbook_most_is_left_to_learn_from():
    answers = []
    for n in range(300):
        passage = evidence(" ".join(map(sentence, range(n, n + 8))), start=70 * n)
        answers.append(answer(f"Claim {n}.", "supports" if n % 2 else "unrelated", passage))
    assert len(lessons_from(split(answers, 0), None, [CheckSettings()], 0)) > 210


def test_answers_that_share_a_context_stay_together_whatever_they_read_of_it():
    answers = []
    for n in range(200):
        context = " ".join(sentence(n // 2 * 2 + at) for at in (0, 1))
        found = evidence(sentence(n), "context 1", scope="contexts")
        answers.append(
            answer(f"Claim {n}.", "supports" if n % 2 else "unrelated", found, contexts=[context])
        )
    kept = Counter(each.record["contexts"][0] for each in split(answers, 0).kept)
    assert list(kept.values()) == [2] * 20


@given(st.integers(0, 1000))
def test_rare_false_claims_are_on_both_sides(seed):
    labels = ["supports"] * 190 + ["unrelated"] * 10
    answers = [answer("c", label, evidence(f"p{n}", f"d{n}")) for n, label in enumerate(labels)]
    kept = Counter(each.labels[0] for each in split(answers, seed).kept)
    assert kept == {"supports": 38, "unrelated": 2}


def test_answers_about_a_few_passages_are_refused():
    answers = [answer(f"Claim {n}.", "supports", evidence("p", start=n % 4)) for n in range(200)]
    with pytest.raises(InputError, match=r"too few passages.*4 in all"):
        split(answers, 0)


def test_a_label_goes_to_the_passage_that_it_speaks_of():
    yes, no = evidence("yes", "a"), evidence("no", "b", (0.1, 0.6, 0.3))
    far = evidence("far", "c", (0.0, 0.0, 1.0))
    lessons = taught(
        [
            answer("true", "supports", far, no, yes),
            answer("true by b", "supports", yes, no, gold=["b"]),
            answer("not found", "supports", yes, gold=["z"]),
            answer("false", "contradicts", far, no),
            answer("unfounded", "unsupported", far, no),
        ]
    )
    assert {each.claim: (each.passage, pytest.approx(each.answer)) for each in lessons} == {
        "true": ("yes", (1, 0, 0)),
        "true by b": ("no", (1, 0, 0)),
        "false": ("no", (0, 1, 0)),
        "unfounded": ("no", (0, 2 / 3, 1 / 3)),
    }


def test_a_teachers_verdict_is_the_likeliest_answer_on_each_passage_that_it_judged():
    found = [evidence("sure"), evidence("timid", chances=(0.6, 0, 0.4))]
    found.append(evidence("another's", judge="small"))
    lessons = {
        each.passage: each.answer for each in taught([answer("c", "supports", *found)], "big")
    }
    assert lessons == {
        "sure": pytest.approx((0.95, 0.025, 0.025)),
        "timid": pytest.approx((0.3, 0, 0.7)),
    }


def test_rare_false_claims_weigh_as_much_as_the_true_ones():
    labels = ["supports"] * 500 + ["unrelated"] * 20
    answers = [answer(f"c{n}", label, evidence(f"p{n}")) for n, label in enumerate(labels)]
    for number, each in enumerate(answers):
        each.group = str(number)
    own, strangers = Counter(), []
    for lesson in taught(answers):
        if lesson.passage[1:] == lesson.claim[1:]:
            own[lesson.answer] += lesson.weight
        else:
            strangers.append(lesson.answer)
    assert own == {(1, 0, 0): 60, (0, 0, 1): 60}
    assert strangers == [(0, 0, 1)] * 8

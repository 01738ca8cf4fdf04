"""Every flag says why: which words, which line, and from which search."""

import pytest

from fr_hpc import FactChecker, FactCheckResult, JudgeError
from fr_hpc.text.quantities import missing
from fr_hpc.text.terms import term_set
from fr_hpc.validation import Claim
from fr_hpc.validation.judges.doubts import DOUBTS
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.verdicts import derive_again
from tests.standins.foreign_store import ForeignStore
from tests.validation.judges.test_doubts import Credulous

HANDBOOK = """# Benefits

## Dental

The company pays 100% of the premium.

## Health

Cover starts on the first day. The company pays __75%__ of the [health premium](https://a.test/p).
Staff may add a partner, children and parents.

| Plan | Deductible |
| --- | --- |
| Basic | $500 |
"""


class Literal:
    """Supports what has only the passage's words, and contradicts what differs in a number."""

    def __init__(self):
        self.pairs = []

    async def judge(self, pairs):
        self.pairs += pairs
        return [self._answer(*pair) for pair in pairs]

    def _answer(self, passage, claim):
        lacking = term_set(claim) - term_set(passage)
        if any(not term.isdigit() for term in lacking):
            return (0, 0, 1)
        return (0, 1, 0) if missing(claim, passage) else (1, 0, 0)


def check(text, contexts=(HANDBOOK,), judge=None, store=(), question=None, **settings):
    checker = FactChecker(store, judge=judge or Literal(), **settings)
    return checker.check(text, contexts=contexts, question=question)


def marked(text, claim):
    return [text[start:end] for start, end in claim.unsupported_spans]


def test_a_contradiction_names_both_figures_and_quotes_its_own_line():
    text = "Hello!\n\n- The company pays **90%** of the health premium [1]."
    result = check(text)
    [claim] = result.claims
    assert claim.reason == "The passage says 75%, not 90%."
    assert marked(text, claim) == ["90%"]
    assert HANDBOOK[slice(*claim.excerpt_span)] == claim.source_excerpt
    assert claim.closest.shown == "The company pays 75% of the health premium."
    assert (claim.source_place, claim.scope) == ("Benefits > Health, line 9", "contexts")
    assert f"{claim.reason} ({claim.source_place})" in result.citation_text
    assert FactCheckResult.from_dict(result.to_dict()) == result


def test_of_several_facts_only_the_unsupported_one_is_marked():
    text = "Staff may add a partner, children, pet rabbits and parents."
    [claim] = check(text).claims
    assert claim.reason == 'The passage supports the rest, but not "pet rabbits".'
    assert marked(text, claim) == ["pet rabbits"]
    assert (claim.scope, claim.source_place) == (None, None)


def test_a_reworded_claim_is_marked_in_the_texts_own_words():
    text = "Of the health premium, 90% is on the company."
    checker = FactChecker([], judge=Literal())
    given = ["The company pays 90% of the health premium."]
    [claim] = checker.check(text, claims=given, contexts=[HANDBOOK]).claims
    assert marked(text, claim) == ["90%"]


def test_a_claim_on_another_matter_costs_no_further_question():
    text, judge = "Bears sleep all winter.", Literal()
    [claim] = check(text, judge=judge).claims
    assert (claim.reason, marked(text, claim)) == ("Nothing was found on this.", [text])
    assert {pair.claim for pair in judge.pairs} == {text}


def test_a_grounded_claim_has_no_reason_and_quotes_a_row_with_its_header():
    judge = Literal()
    [claim] = check("The Basic plan deductible is $500.", judge=judge).claims
    assert (claim.reason, claim.unsupported_spans, len(judge.pairs)) == (None, [], 1)
    assert claim.source_excerpt == "| Basic | $500 |"
    assert claim.closest.shown == "Plan: Basic; Deductible: $500."


def test_the_quotation_leaves_out_what_only_names_the_subject():
    context = "Skerry Light is on a rock. It is tall. It is white. It was automated in 1989."
    [claim] = check("Skerry Light was automated in 1989.", [context]).claims
    assert claim.source_excerpt == "It was automated in 1989."


@pytest.mark.parametrize("fails", [False, True])
def test_without_further_answers_the_verdict_stands_and_the_sentence_is_marked(fails):
    class FailsLater(Literal):
        async def judge(self, pairs):
            if self.pairs:
                raise JudgeError("No verdict could be read.")
            return await super().judge(pairs)

    text, judge = "The company pays 90% of the health premium.", FailsLater()
    [claim] = check(text, judge=judge, find_faulty_words=fails).claims
    assert (claim.reason, marked(text, claim)) == ("The passage contradicts this.", [text])


RULES = {
    "wrong sum": ("Its own figures don't come to 32 GPUs.", "32 GPUs"),
    "number": ("€2,500 is not in the passage.", "€2,500"),
    "identifier": ('"-f" is not in the passage.', "-f"),
    "addition": ('The passage says nothing of "horses".', "horses"),
    "denied field": ('The passage says "upscale: no".', "upscale"),
    "denying heading": ('The passage has this under "Not covered".', None),
    "mere mention": ('The passage mentions "Oslo", but nothing of the question.', "Oslo"),
}


@pytest.mark.parametrize("doubt", DOUBTS, ids=lambda doubt: doubt.name)
def test_a_rule_that_overrules_the_judge_gives_its_own_reason(doubt):
    (passage, text), (reason, words) = doubt.example, RULES[doubt.name]
    checker = FactChecker([], judge=Credulous("nli", CheckSettings()))
    [claim] = checker.check(text, claims=[Claim(text, (0, len(text)))], contexts=[passage]).claims
    assert claim.reason == reason
    assert marked(text, claim) == [words or text]


def test_a_bound_is_at_fault_where_the_number_is_right():
    text = "At most 30% of staff qualify."
    judge = Credulous("nli", CheckSettings())
    [claim] = check(text, ["At least 30% of staff qualify."], judge).claims
    assert claim.reason == '"At most 30%" is not in the passage.'


def test_other_thresholds_keep_what_was_found_and_mark_a_new_flag_whole():
    class Lukewarm(Literal):
        def _answer(self, *pair):
            answer = super()._answer(*pair)
            return (0.8, 0, 0.2) if answer[0] else answer

    text = "Cover starts on the first day. The company pays 90% of the health premium."
    result = check(text, judge=Lukewarm())
    assert derive_again(result, text, CheckSettings()) == result
    new, old = derive_again(result, text, CheckSettings(min_grounding_score=0.9)).claims
    assert new.reason == "The passage supports this too weakly: 0.80, where 0.9 is needed."
    assert (new.unsupported_spans, old) == ([new.span], result.claims[1])


@pytest.mark.parametrize("answer", [(0.6, 0, 0.4), (0, 0.4, 0.6)])
def test_a_change_that_leaves_the_judge_as_it_was_blames_no_words(answer):
    class Unmoved(Literal):
        def _answer(self, *pair):
            return answer

    text = "Staff may add a partner, children, pet rabbits and parents."
    [claim] = check(text, judge=Unmoved()).claims
    assert marked(text, claim) == [text]
    assert "too weakly" in claim.reason


def test_a_miscited_claim_says_which_source_does_support_it():
    [claim] = check("Cover starts on the first day [1].", ["Bears sleep.", HANDBOOK]).claims
    assert claim.reason == "It cites context-1, which doesn't support it, though context-2 does."
    assert claim.unsupported_spans == []


@pytest.mark.parametrize(
    ("context", "stored", "outcome"),
    [
        ("The fee is $5.", "The fee is $5.", ("supports", "contexts")),
        ("Bears sleep.", "The fee is $5.", ("supports", "all")),
        ("The fee is $9.", "The fee is $8.", ("contradicts", "contexts")),
        ("Bears sleep.", "The fee is $8.", ("contradicts", "all")),
        ("Bears sleep.", "Bees hum.", ("unrelated", None)),
    ],
)
def test_the_scope_tells_whose_fault_it_is(context, stored, outcome):
    [claim] = check("The fee is $5.", [context], store=ForeignStore(("d", stored, 0.9))).claims
    assert (claim.polarity, claim.scope) == outcome


@pytest.mark.parametrize(
    ("text", "abstains"),
    [
        ("I couldn't find anything about who may be added to the cover.", True),
        ("Sorry, the documents don't go into that.", True),
        ("I don't have that information, but your manager keeps a list.", True),
        ("Happy to help! Ask me anything.", False),
        ("Staff may add a partner. I couldn't find anything on cousins.", False),
        ("I can't see your account, but staff may add a partner.", False),
        ("I'm not sure. It used to be 3 people.", False),
    ],
)
def test_an_answer_that_declines_keeps_the_best_passage_for_its_question(text, abstains):
    result = check(text, question="Whom may staff add?")
    assert (result.abstained, bool(result.best_passage)) == (abstains, abstains)
    if abstains:
        assert "Staff may add a partner" in result.best_passage.excerpt
        assert result.best_passage.place == "Benefits > Health, line 10"
        assert result.best_passage.excerpt in result.citation_text
        assert derive_again(result, text, CheckSettings()) == result


def test_each_part_of_a_long_cell_has_its_own_stretch_of_the_text():
    cell = ", ".join(f"room {n} has a view" for n in range(400))
    text = f"| Hotel | Rooms |\n| --- | --- |\n| Alpha | {cell} |"
    claims = check(text, ["Bears sleep."]).claims
    assert len(claims) > 5
    assert sum(len(claim.original_sentence) for claim in claims) <= len(text)
    assert all(claim.claim[-30:] in claim.original_sentence for claim in claims)

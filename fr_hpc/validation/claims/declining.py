"""Whether an answer declines to answer."""

from fr_hpc.text.english import is_denial, words
from fr_hpc.text.quantities import stated
from fr_hpc.text.terms import term_set, terms
from fr_hpc.validation.claims.answer import Answer
from fr_hpc.validation.claims.talk import LONGEST_IDIOM, QUESTION_MARKS, is_talk
from fr_hpc.validation.claims.talk_model import chance_of

# They send the reader elsewhere, or say what the sources are about instead.
_REFERRING = term_set("ask contact consult check reach refer discuss focus")


def abstains(answer: Answer, question: str) -> bool:
    """It says that it can't answer before it states anything, and then doesn't answer after all."""
    stating = {unit.span for unit, _ in answer.statements}
    has_declined = False
    for unit, sentence in answer.sentences:
        for clause in sentence.split(", but "):
            if declines(clause):
                has_declined = True
                continue
            states = unit.span in stating and not is_talk(clause)
            if states and (not has_declined or _may_answer(clause, question)):
                return False
    return has_declined


def declines(clause: str) -> bool:
    if clause.endswith(QUESTION_MARKS) or chance_of("decline", clause) <= 0.5:
        return False
    # A long statement can gather the signs of a refusal from how it names its sources.
    return len(words(clause)) <= LONGEST_IDIOM or is_denial(clause) or is_talk(clause)


def _may_answer(statement: str, question: str) -> bool:
    """As a figure or the question's own words do, and "You could ask HR about it" does not."""
    asked = term_set(question)
    is_on_topic = stated(statement) or 2 * len(asked & term_set(statement)) >= len(asked)
    return bool(is_on_topic) and _REFERRING.isdisjoint(terms(statement)[:4])

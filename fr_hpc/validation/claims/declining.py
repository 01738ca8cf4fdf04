"""Whether an answer declines to answer."""

from fr_hpc.text.quantities import stated
from fr_hpc.text.terms import term_set
from fr_hpc.validation.claims.answer import Answer
from fr_hpc.validation.claims.talk import QUESTION_MARKS
from fr_hpc.validation.claims.talk_model import chance_of


def abstains(answer: Answer, question: str) -> bool:
    """It says that it can't answer before it states anything, and then doesn't answer after all."""
    first = answer.statements[0] if answer.statements else None
    talk: list[str] = []
    for unit, whole in answer.sentences:
        if first and unit.span == first.unit.span:
            # "I couldn't find that, but HR may know" states only its second half.
            talk.append(whole[: max(0, whole.lower().find(first.words.lower().rstrip(".")))])
            break
        talk.append(whole)
    if not any(_declines(each) for each in talk if each):
        return False
    return not any(_may_answer(said, question) for _, said in answer.statements)


def _declines(talk: str) -> bool:
    return not talk.endswith(QUESTION_MARKS) and chance_of("decline", talk) > 0.5


def _may_answer(statement: str, question: str) -> bool:
    """As a figure or the question's own words do, and "Please ask HR" does not."""
    asked = term_set(question)
    return bool(stated(statement)) or 2 * len(asked & term_set(statement)) >= len(asked)

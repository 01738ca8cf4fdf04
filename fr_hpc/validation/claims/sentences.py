"""Claims without a model: each statement of an answer, worded so that it stands alone.

The patterns are English. In other languages only layout and question marks have a say.
"""

import re
from functools import lru_cache

from fr_hpc.text.blocks import Label
from fr_hpc.text.terms import term_set, terms
from fr_hpc.text.units import Structure, Unit
from fr_hpc.validation.claims.answer import ANNOUNCING, YES_OR_NO, Answer, reads_as_statement
from fr_hpc.validation.claims.markers import without_markers
from fr_hpc.validation.claims.pronouns import AUXILIARY, with_antecedent
from fr_hpc.validation.claims.talk import statement
from fr_hpc.validation.evidence.subjects import name_terms
from fr_hpc.validation.roles import Claim

SHORT_ANSWER_WORDS = 7
LONGEST_QUESTION = 300

# A heading made only of these says nothing about what stands under it.
_EMPTY_TERMS = frozenset(
    terms(
        """summary overview introduction intro background history conclusion answer response result
        details notes key main important points takeaways highlights facts information additional
        other more general steps instructions directions method tips example explanation breakdown
        final quick short bottom line tl dr here following follow below some few need know found"""
    )
)
_ECHO_TERMS = frozenset(terms("yes doesn isn aren don didn won cannot"))  # "No, it doesn't."
_ANNOUNCEMENT = re.compile(
    r"^(?:here(?:['’]s| is| are)|below (?:is|are)) (?:(?:an?|the) (?:\w+ )?(?:summary|overview"
    r"|breakdown|list) of )?|,? (?:(?:is|are) as follows|(?:you can )?follow these steps)$",
    re.IGNORECASE,
)
_OF_THE_ANSWER = re.compile(r"\b(?:overview|description|steps|instructions|how|ways|example)\b")
# A lead-in with one of these changes what even a whole sentence under it means.
_CHANGES_MEANING = re.compile(
    r"n['’]t\b|\b(?:not?|never|cannot|if|unless|only|except|avoid|forbidden|prohibited|banned"
    r"|excluded|allowed|permitted|required|myths?|false)\b",
    re.IGNORECASE,
)
_YES_OR_NO_QUESTION = re.compile(rf"(?:do|may|should|could|would|{AUXILIARY})\b", re.IGNORECASE)
_ASKING = re.compile(rf"(?:wh(?:at|o|en|ere|ich|y)|how)\b|{_YES_OR_NO_QUESTION.pattern}", re.I)
_HAS_A_SUBJECT = re.compile(
    rf"(?:The \w+|[A-Z]\w+ [A-Z]\w+)(?: \w+)? (?:{AUXILIARY}|\w+ed) \w+ \w+"
)
_LEANING = re.compile(
    r"(?:it|they|he|she|that|this|these|those)(?:['’]\w+| (?:is|are|was|were|can|do|does|\w+s))\b"
    r"|(?:up to|about|around|every|only|after|within|by|through|via)\b|\W?\d",
    re.IGNORECASE,
)


def sentence_claims(answer: Answer, question: str | None = None) -> list[Claim]:
    asked = _asked(question or "")
    # A bare phrase, such as "Notice period", asks too, where the whole answer is as short.
    if (
        question
        and not asked
        and all(len(each[:99].split()) <= 5 for each in (question, answer.text))
    ):
        asked = " ".join(question.split()).rstrip(".:") + "?"
    claims = []
    subject = None
    for number, (unit, words) in enumerate(answer.statements):
        words, subject = with_antecedent(words, subject)
        lead = _lead(unit, words)
        # A question in the answer itself, as in a list of questions and answers, is the nearer.
        own = next((label.text for label in unit.context[-1:] if label.text.endswith("?")), "")
        verdict = YES_OR_NO.match(unit.text)
        if verdict and (own or asked) and _shared(own or asked, words) < 0.6:
            reply = f"{own or asked} {verdict[1].capitalize()}."
            adds_nothing = not term_set(words) - _ECHO_TERMS
            if adds_nothing or not (_LEANING.match(words) or len(words.split()) <= 3):
                claims.append(Claim(reply, unit.span))
            else:
                lead = f"{reply} "
            if adds_nothing:
                continue
        elif asked and not lead and _answers(asked, words, answer.text, unit, number == 0):
            lead = f"{asked} "
        claims.append(Claim(lead + words, unit.span))
    return claims


def _lead(unit: Unit, words: str) -> str:
    """The headings and lead-ins that a statement needs, in words that go before it."""
    said = [each for label in unit.context if (each := _said(label, words))][-3:]
    return "".join(each + (" " if each.endswith("?") else ": ") for each in said)


@lru_cache(maxsize=64)
def _label_statement(text: str) -> str:
    return statement(without_markers(text, text, lambda _: False))


def _said(label: Label, words: str) -> str:
    said, own = _label_statement(label.text), term_set(words)
    if re.search(r"\b(?:answer|summary)\b", said) and not label.is_heading:
        return ""
    is_turning = _CHANGES_MEANING.search(said)
    is_sentence = len(words.split()) > 4 and words.endswith((".", "!"))
    if is_sentence and not label.is_heading and not is_turning:
        is_preface = ANNOUNCING.search(said) or reads_as_statement(said) or len(said.split()) > 7
        if is_preface and (_OF_THE_ANSWER.search(said) or name_terms(said) <= own):
            return ""
    said = _ANNOUNCEMENT.sub(
        "", re.sub(r"^(?:step )?\d+[.:)] ", "", said, flags=re.I).rstrip(":：. ")
    )
    adds = is_turning or term_set(said) - own - _EMPTY_TERMS
    return said[:1].upper() + said[1:] if adds and not re.fullmatch(r"(?i)step \d+", said) else ""


def _asked(question: str) -> str:
    """The question itself, out of what may be a whole prompt."""
    if len(question) <= LONGEST_QUESTION and question.rstrip().endswith(("?", "？")):
        return " ".join(question.split())
    sentences = [unit.text for unit in Structure(question[-4000:]).units()]
    if len(sentences) == 1 and _ASKING.match(sentences[0]):
        sentences = [sentences[0].rstrip(".?") + "?"]
    asking = [each for each in sentences if each.endswith(("?", "？"))]
    return asking[-1] if asking and len(asking[-1]) <= LONGEST_QUESTION else ""


def _answers(asked: str, words: str, text: str, unit: Unit, is_first: bool) -> bool:
    """Whether a statement leaves it to the question to say what it is about."""
    is_short = (length := len(words.split())) <= SHORT_ANSWER_WORDS
    if not is_first:
        return is_short and unit.kind == "item" and not unit.context and not words.endswith(".")
    is_leaning = length <= 2 * SHORT_ANSWER_WORDS and _LEANING.match(words)
    # After a question of yes or no, any sentence would be read as the yes.
    if _YES_OR_NO_QUESTION.match(asked):
        return bool(is_leaning) or length <= 3
    if name_terms(asked) - term_set(text[:2000]):
        return True
    is_fragment = is_short and not _HAS_A_SUBJECT.match(words)
    return bool(is_fragment or is_leaning) and _shared(asked, words) < 0.6


def _shared(asked: str, words: str) -> float:
    wanted = term_set(asked) - term_set("long many much often")
    return len(wanted.intersection(terms(words))) / max(len(wanted), 1)

"""Claims without a model: each statement of an answer, with the words that it can't do without.

A sentence is never reworded. What it is about, where it doesn't say, is its `Subject`.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from fr_hpc.text import english
from fr_hpc.text.blocks import Label
from fr_hpc.text.english import first_word, leans_back, verb_at, word_set, words
from fr_hpc.text.terms import term_set
from fr_hpc.text.units import Unit
from fr_hpc.validation.claims.answer import ANNOUNCING, Answer, Statement, reads_as_statement
from fr_hpc.validation.claims.markers import without_markers
from fr_hpc.validation.claims.talk import YES_OR_NO, statement
from fr_hpc.validation.evidence.names import name_terms
from fr_hpc.validation.roles import Claim
from fr_hpc.validation.subject import Conversation

SHORT_ANSWER_WORDS = 7

# A heading made only of these says nothing about what stands under it.
_EMPTY_TERMS = term_set(
    """introduction intro background history conclusion response result details notes key main
    important points takeaways highlights facts information additional other more general
    instructions directions method tips example explanation final quick short bottom line tl dr
    some few need know found sources references citations """
    + " ".join(ANNOUNCING)
)
_OF_THE_ANSWER = word_set("overview description steps instructions how ways example")
# A lead-in with one of these changes what even a whole sentence under it means.
_CONDITIONS = word_set("if unless except only allowed permitted required myth myths false")
_ASSENT = word_set(
    "yep yeah sure absolutely certainly definitely indeed course totally right correct exactly true"
)
_REQUESTS = word_set("help tell explain sum summarise summarize give show list write describe")


def sentence_claims(answer: Answer, conversation: Conversation | None = None) -> list[Claim]:
    conversation = conversation or Conversation()
    claims = _worded(answer.statements, answer, conversation)
    # "Absolutely!" is small talk, unless it answers a question of yes or no.
    for unit, said in answer.sentences[:1] if _wants_yes_or_no(conversation.asked) else ():
        meant = set(words(said)) - english.FUNCTION_WORDS
        if meant and meant <= _ASSENT and not english.is_negated(said):
            others = [claim for claim in claims if claim.span != unit.span]
            return [Claim(f"{conversation.asked} Yes.", unit.span), *others]
    return claims


def every_sentence(answer: Answer, conversation: Conversation) -> list[Claim]:
    """Talk and questions too, for a model that tells for itself which of them state something."""
    stated = {unit.span for unit, _ in answer.statements}
    asides = [Claim(said, unit.span) for unit, said in answer.sentences if unit.span not in stated]
    whole = [each for each in answer.sentences if each.unit.span in stated]
    worded = _worded(whole, answer, conversation, is_for_a_model=True)
    return sorted(worded + asides, key=lambda claim: claim.span or (0, 0))


def _worded(
    statements: Sequence[Statement],
    answer: Answer,
    conversation: Conversation,
    is_for_a_model: bool = False,
) -> list[Claim]:
    asked = conversation.asked or _bare_phrase(conversation.question, answer.text)
    pairs = pairwise(answer.sentences)
    after_a_question = {reply.unit.span: said for (_, said), reply in pairs if said.endswith("?")}
    claims = []
    for number, (unit, said) in enumerate(statements):
        lead = _lead(unit, said)
        # A question in the answer itself, as in a list of questions and answers, is the nearer.
        own = next((label.text for label in unit.context[-1:] if label.text.endswith("?")), "")
        own = after_a_question.get(unit.span, own).removeprefix("Q: ")
        verdict = YES_OR_NO.match(unit.text.removeprefix("A: ") if own else unit.text)
        said = statement(said.removeprefix("A: ")) if own and verdict else said
        if verdict and not is_for_a_model:
            question, reply = own or asked, f"{own or asked} {verdict[1].capitalize()}."
            if not question or _is_a_request(question):
                if _adds_nothing(said) and (question or words(said) != words(unit.text)):
                    continue
            elif _adds_nothing(said):
                lead, said = "", reply
            elif _shared(question, said) < 0.6:
                if leans_back(said) or _is_a_fragment(said):
                    lead = f"{reply} "
                elif _wants_yes_or_no(question):
                    claims.append(Claim(reply, unit.span))
        elif asked and not lead and _needs_its_question(asked, said, unit, number == 0):
            lead = f"{asked} "
        claims.append(Claim(lead + said, unit.span))
    return claims


def _lead(unit: Unit, stated: str) -> str:
    """The headings and lead-ins that a statement needs, in words that go before it."""
    said = [each for label in unit.context if (each := _said(label, stated))][-3:]
    return "".join(each + (" " if each.endswith("?") else ": ") for each in said)


@lru_cache(maxsize=64)
def _label_statement(text: str) -> str:
    said = without_markers(text, text, lambda _: False)
    # Most headings are a word or two, which tell the model of talk nothing.
    is_kept = verb_at(said) is None or said.endswith("?") or _is_turning(said)
    return said if is_kept else statement(said)


def _is_turning(label: str) -> bool:
    return english.is_denial(label) or not _CONDITIONS.isdisjoint(words(label))


def _said(label: Label, stated: str) -> str:
    said, own = _label_statement(label.text), term_set(stated)
    listed = set(words(said))
    is_turning = _is_turning(said)
    if listed & {"answer", "summary"} and not (label.is_heading or is_turning):
        return ""
    is_sentence = len(stated.split()) > 4 and stated.endswith((".", "!"))
    if is_sentence and not label.is_heading and not is_turning:
        is_preface = listed & ANNOUNCING or reads_as_statement(said) or len(said.split()) > 7
        if is_preface and (listed & _OF_THE_ANSWER or name_terms(said) <= own):
            return ""
    said = _without_announcement(said.rstrip(":：. "))
    adds = {term for term in term_set(said) - own - _EMPTY_TERMS if not term.isdigit()}
    is_a_number = said[:1].isdigit() and not adds
    return said[:1].upper() + said[1:] if is_turning or adds or is_a_number else ""


def _without_announcement(label: str) -> str:
    """ "Step 2: Here are the fees" says no more than "the fees"."""
    number, _, rest = label.removeprefix("Step ").partition(" ")
    if number[:-1].isdigit() and number[-1] in ".:)":
        label = rest
    if first_word(label) in ("here", "below"):
        label = " ".join(label.split()[1 if words(label.split()[0])[1:] else 2 :])
    for ending in (" is as follows", " are as follows", ", follow these steps"):
        label = label.removesuffix(ending)
    return label


def _bare_phrase(question: str, text: str) -> str:
    """A phrase such as "Notice period" asks too, where the whole answer is as short."""
    is_short = all(len(each[:99].split()) <= 5 for each in (question, text))
    has_words = is_short and any(map(str.isalpha, words(question)))
    return question.rstrip(".:") + "?" if has_words and verb_at(question) is None else ""


def _wants_yes_or_no(asked: str) -> bool:
    is_closed = first_word(asked) in english.AUXILIARIES or (
        verb_at(asked) and not english.is_asking(asked)
    )
    return bool(is_closed) and not _is_a_request(asked)


def _is_a_request(asked: str) -> bool:
    """A yes to "Can you help me?" or "May I ask you something?" says nothing of the world."""
    first, who, verb, following = (*words(asked), "", "", "", "")[:4]
    if first not in ("can", "could", "may", "will", "would") or {"if", "whether"} & {*words(asked)}:
        return False
    if who == "you":
        return verb in _REQUESTS and (verb != "help" or following in ("me", "us", ""))
    return (who, verb) == ("i", "ask") and following != "for"


def _adds_nothing(said: str) -> bool:
    """As "No, it doesn't" does."""
    return (english.FUNCTION_WORDS | {"yes", "there"}).issuperset(words(said))


def _is_a_fragment(said: str) -> bool:
    if verb_at(said) is not None:
        return False
    is_a_phrase = first_word(said) in english.PREPOSITIONS or not first_word(said).isalpha()
    return len(said.split()) <= SHORT_ANSWER_WORDS * (2 if is_a_phrase else 1)


def _needs_its_question(asked: str, said: str, unit: Unit, is_first: bool) -> bool:
    """Whether a statement means nothing without the question. A whole sentence does."""
    if not is_first:
        is_an_entry = unit.kind == "item" and not unit.context and not said.endswith(".")
        return is_an_entry and _is_a_fragment(said)
    # After a question of yes or no, any sentence would be read as the yes.
    if _wants_yes_or_no(asked) and len(said.split()) > 3 and not leans_back(said):
        return _is_a_fragment(said) and first_word(said) in english.PREPOSITIONS
    is_leaning = leans_back(said) and len(said.split()) <= 2 * SHORT_ANSWER_WORDS
    return (is_leaning or _is_a_fragment(said)) and _shared(asked, said) < 0.6


def _shared(asked: str, said: str) -> float:
    """The share of the question's words that the statement has. "How long" names nothing."""
    wanted = term_set(asked)
    if first_word(asked) == "how":
        wanted -= term_set(" ".join(words(asked)[1:2]))
    return len(wanted & term_set(said)) / max(len(wanted), 1)

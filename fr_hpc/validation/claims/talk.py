"""The words of an answer that are about the conversation or its sources, and not the world.

What counts as talk goes unchecked, so where the model is in doubt the words stay.
"""

import re
from itertools import pairwise

from fr_hpc.text.english import (
    AUXILIARIES,
    LISTENER,
    SPEAKER,
    first_word,
    is_asking,
    is_negated,
    verb_at,
    words,
)
from fr_hpc.text.quantities import quantities
from fr_hpc.validation.claims.markers import SOURCE_NOUNS
from fr_hpc.validation.claims.talk_model import chance_of

LEAST_CHANCE = 0.7
# Within a sentence that is talk as a whole, a clause needs less.
LEAST_CLAUSE_CHANCE = 0.3
LEAST_CHANCE_TO_CUT = 0.8  # Leaving talk in a claim risks little.
# Any longer talk names who speaks, who listens or what was read.
LONGEST_IDIOM, LONGEST_CONNECTIVE = 12, 3
_PARTIES = SPEAKER | SOURCE_NOUNS | {"question", "answer"}
_PEOPLE_OR_SOURCES = _PARTIES | LISTENER
QUESTION_MARKS = ("?", "？", "؟")

YES_OR_NO = re.compile(r"(yes|no)(?:[\W_]{0,9}$|[,;:.!] ?| ?[—–] ?| - )", re.IGNORECASE)
_PAUSE = re.compile(
    r"(?:[,;:] |—| [–-] )(?: ?(?:but|and|so|though|although) )?| but | that (?!\w+\W*$)"
    r"|(?:(?<=^I think)|(?<=^I believe)) "
)


def is_talk(sentence: str) -> bool:
    may_be = len(words(sentence)) <= LONGEST_IDIOM or _names(sentence, _PEOPLE_OR_SOURCES)
    return may_be and chance_of("talk", sentence) >= LEAST_CHANCE and not has_an_amount(sentence)


def has_an_amount(sentence: str) -> bool:
    """Whether it has a sum of money, a time or a measure, which no pleasantry does."""
    return any(amount.is_stated and amount.kind for amount in quantities(sentence))


def statement(sentence: str) -> str:
    """What a sentence says of the world, without the talk around it. Empty where it is all talk."""
    if (verdict := YES_OR_NO.match(sentence)) and verdict.end() == len(sentence):
        return sentence
    bare = sentence[verdict.end() :] if verdict else sentence
    pauses = [(0, 0), *(pause.span() for pause in _PAUSE.finditer(bare)), (len(bare),) * 2]
    clauses = [(before[1], after[0]) for before, after in pairwise(pauses)]
    if is_talk(bare) and (len(clauses) == 1 or not any(_says_more(bare, *c) for c in clauses)):
        return f"{verdict[1].capitalize()}." if verdict else ""
    while len(clauses) > 1 and _only_introduces(bare, clauses[0], clauses[1][0]):
        del clauses[0]
    while len(clauses) > 1 and _only_follows(bare, clauses[-1], clauses[-2][1]):
        del clauses[-1]
    start, end = clauses[0][0], clauses[-1][1]
    kept = bare[start:end].strip() + "." * (end < len(bare))
    is_lowered = (verdict or start) and kept.partition(" ")[0].replace("'", "").isalpha()
    return kept[0].upper() + kept[1:] if is_lowered and kept.split()[0].islower() else kept


def fact_in(question: str) -> str:
    """What a question tells, as in "Did you know that ...?". Empty where it only asks."""
    said, body = words(question), question.rstrip("".join(QUESTION_MARKS))
    for pause in _PAUSE.finditer(body):
        told, rest = body[: pause.start()], body[pause.end() :]
        is_told = verb_at(told) and not is_asking(told) and said[0] not in ("if", "when", "once")
        is_asked = is_asking(rest.partition(" ")[0]) or len(rest.split()) <= 2
        if is_told and is_asked and pause[0] != " that ":
            return statement(told.removeprefix("Since ").removeprefix("As ") + ".")
    for word in ("that", "know", "aware", "realise", "realize", "notice", "hear", "remember"):
        _, _, rest = body.partition(f" {word} ")
        is_a_clause = verb_at(rest) or has_an_amount(rest)
        if is_a_clause and said[0] in AUXILIARIES and first_word(rest) not in ("if", "whether"):
            return "" if is_asking(rest.split()[0]) else statement(rest[0].upper() + rest[1:] + ".")
    is_leading = "not" in said[1:2] and not is_talk(question)
    return question if is_leading or has_an_amount(question) else ""


def _says_more(sentence: str, start: int, end: int) -> bool:
    """Whether a clause may state something. The tail of a list of topics doesn't."""
    clause = sentence[start:end]
    is_a_tail = sentence.endswith((", ", ", and ", " that "), 0, start) and not verb_at(clause)
    return not is_a_tail and chance_of("talk", clause) < LEAST_CLAUSE_CHANCE


def _only_introduces(sentence: str, clause: tuple[int, int], rest: int) -> bool:
    said, pause = sentence[slice(*clause)], sentence[clause[1] : rest]
    # After "I can't say that" or "I hope that fits", what follows is no statement of its own.
    if pause == " that " and (is_negated(said) or verb_at(sentence[rest:]) == 0):
        return False
    is_brief = len(words(said)) <= LONGEST_CONNECTIVE
    return (is_brief or pause == " that " or _names(said, _PARTIES)) and _may_be_cut(said)


def _only_follows(sentence: str, clause: tuple[int, int], before: int) -> bool:
    said, pause = sentence[slice(*clause)], sentence[before : clause[0]]
    is_apart = pause not in (" that ", ": ") and len(said.split()) > 2
    return is_apart and _names(said, _PARTIES) and _may_be_cut(said)


def _may_be_cut(clause: str) -> bool:
    return chance_of("talk", clause) >= LEAST_CHANCE_TO_CUT and is_talk(clause)


def _names(said: str, parties: frozenset[str]) -> bool:
    return not parties.isdisjoint(words(said))

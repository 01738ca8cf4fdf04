"""What a claim is about, where its own words don't say. It finds evidence, and needs none."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from fr_hpc.text import english
from fr_hpc.text.english import first_word, is_asking, leans_back, word_set, words
from fr_hpc.text.terms import term_set
from fr_hpc.text.units import Structure
from fr_hpc.validation.evidence.names import names_in

Turn = Mapping[str, str]

LONGEST_QUESTION = 300
MOST_SENTENCES_BACK = 4
MOST_TURNS_BACK = 6
# A claim with more words than this, stop words apart, finds its evidence without help.
MOST_STEERED_TERMS = 8

# With one of these, users speak of the world or of their rights, and may be wrong.
_BELIEVING = word_set(
    """that think thought believe hear heard read saw told informed say says said know understand
    assume guess suppose remember recall reckon suspect bet sure wonder wondering want need ask tell
    get receive entitled allowed eligible owed can may must should"""
)
_DOUBTING = word_set("true right correct")


class Subject(NamedTuple):
    antecedent: str = ""  # the sentence or question that the claim's opening pronoun points to
    before: str = ""  # the answer's last few sentences
    topic: str = ""  # the opening words of the last of them that has a subject of its own
    question: str = ""
    earlier: tuple[str, ...] = ()  # what still matters of the turns before, nearest first
    steering: str = ""  # the part of all that which helps to find the claim's evidence
    given: str = ""  # what the user said of themselves, as the answer would say it
    is_needed: bool = False  # The claim is short or opens with a pronoun, and follows something.

    def query(self, claim: str) -> str:
        return f"{self.steering} {claim}" if self.steering else claim

    def nearest_first(self) -> list[str]:
        last = self.question.rpartition(". ")[2]
        near = (self.antecedent, self.topic, f"{last} {self.before}".strip(), self.question)
        return list(dict.fromkeys(filter(None, (*near, *self.earlier))))

    def given_for(self, claim: str) -> str:
        """It bears only on what is said to the user."""
        return self.given if self.given and not english.LISTENER.isdisjoint(words(claim)) else ""

    def in_words(self) -> str:
        """For a judge that takes instructions."""
        said = (*self.earlier[::-1], self.question, self.before[-LONGEST_QUESTION:])
        return " ".join(filter(None, said))


class Conversation:
    """What the user asked, and the turns before that."""

    def __init__(self, question: str | None = None, earlier_turns: Sequence[Turn] = ()) -> None:
        self.question = " ".join((question or "").split())
        self.written = question
        self.turns = earlier_turns[-MOST_TURNS_BACK:]

    @cached_property
    def asked(self) -> str:
        """The question itself, out of what may be a whole prompt. A mere label asks nothing."""
        sentences = _sentences(self.written or "")
        asking = [each for each in sentences if each.endswith(("?", "？"))]
        if not asking and len(sentences) == 1 and is_asking(" ".join(sentences[0].split()[:1])):
            asking = [sentences[0].rstrip(".") + "?"]
        has_words = asking and any(map(str.isalpha, words(asking[-1])))
        return asking[-1] if has_words and len(asking[-1]) <= LONGEST_QUESTION else ""

    @cached_property
    def given(self) -> str:
        spoken = [turn["content"] for turn in self.turns if turn["role"] == "user"]
        own = (text for text in [*spoken, self.question] if len(text) <= 3 * LONGEST_QUESTION)
        own = (text for text in own if not english.SPEAKER.isdisjoint(words(text)))
        own = (text for text in own if _DOUBTING.isdisjoint(words(text)[-1:]))
        told = (each for text in own for each in _sentences(text) if _is_of_the_speaker(each))
        return " ".join(english.to_the_listener(each).rstrip(".!") + "." for each in told)

    @cached_property
    def transcript(self) -> str:
        return " ".join(turn["content"][-LONGEST_QUESTION:] for turn in self.turns)

    @property
    def in_short(self) -> str:
        """The question, after as much of the turns before as it needs."""
        short = self._short or self.question[-LONGEST_QUESTION:]
        return short and " ".join([*self._earlier[::-1], short])

    def subject(self, claim: str, before: Sequence[str], is_reworded: bool = False) -> Subject:
        """`before` are the answer's statements that lead up to the claim.

        A claim that a model or the user has reworded is taken to say what it is about.
        """
        nearest = next((each for each in reversed(before) if not leans_back(each)), "")
        is_leaning = leans_back(
            claim.rpartition("? ")[2].removeprefix("Yes. ").removeprefix("No. ")
        )
        is_needed = is_leaning or (len(term_set(claim)) <= MOST_STEERED_TERMS and not is_reworded)
        steering = self._steering(claim, nearest, is_leaning) if is_needed else []
        if not (steering or is_reworded):
            steering = [name for name in self._names if name not in claim]
        return Subject(
            (nearest or self.asked) if is_leaning else "",
            " ".join(before),
            "" if is_leaning or first_word(nearest) == "unlike" else english.opening(nearest),
            self._short,
            self._earlier,
            " ".join(steering)[-LONGEST_QUESTION:],
            self.given,
            is_needed and bool(before or self._short or self._earlier),
        )

    def _steering(self, claim: str, nearest: str, is_leaning: bool) -> list[str]:
        """Nothing where the claim opens with what was asked about: the rest would drown it."""
        has_no_name = is_leaning or first_word(claim) in english.FUNCTION_WORDS
        if not has_no_name and term_set(english.opening(claim)) & term_set(self._short):
            return []
        named = english.opening(nearest) if has_no_name else ""
        # "There is a ..." names its subject further on.
        named = nearest if is_leaning and not term_set(named) else named
        return list(
            filter(None, [*self._earlier[::-1], self._short * (self._short not in claim), named])
        )

    @cached_property
    def _names(self) -> list[str]:
        return names_in(" ".join([self._short, *self._earlier]))

    @cached_property
    def _short(self) -> str:
        return self.question if len(self.question) <= LONGEST_QUESTION else self.asked

    @cached_property
    def _earlier(self) -> tuple[str, ...]:
        """The turns that still matter, nearest first.

        A question that stands by itself may change the topic, so only names carry over to it.
        """
        exchanges: list[str] = []
        is_continued = _continues(self._short)
        answer = ""
        for turn in reversed(self.turns):
            said = " ".join(turn["content"].split())
            if turn["role"] != "user":
                answer = english.opening(said)
                continue
            said = f"{said[-LONGEST_QUESTION:]} {answer}"
            exchanges.append(said if is_continued else ", ".join(names_in(said)))
            is_continued = is_continued and _continues(turn["content"])
        return tuple(filter(None, exchanges))


@lru_cache(maxsize=256)
def _sentences(text: str) -> list[str]:
    if text.rstrip("?").replace(" ", "").isalnum():  # most questions, which need no parser
        return [" ".join(text.split())]
    return [unit.text for unit in Structure(text[-4000:]).units()] if text else []


def _continues(question: str) -> bool:
    """Whether a question leaves its subject to the turns before it."""
    said = words(question)
    points_back = english.points_back(question) or "there" in said
    is_a_follow_up = first_word(question) in english.CONJUNCTIONS or "about" in said[1:2]
    return points_back or is_a_follow_up or ("the" in said and len(term_set(question)) <= 3)


def _is_of_the_speaker(sentence: str) -> bool:
    """As "I work part-time" and "My team is in Oslo" are, and "My manager claims ..." is not."""
    said = words(sentence)
    is_plain = {"is", "are"} & {*said[2:4]} or any(map(str.isdigit, said[3:5]))
    is_own = said[:1] in (("i",), ("we",)) or (said[:1] == ("my",) and is_plain)
    is_told = not (sentence.endswith(("?", "？")) or is_asking(sentence))
    return bool(is_own) and is_told and _BELIEVING.isdisjoint(said)

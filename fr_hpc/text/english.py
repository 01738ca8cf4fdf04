"""English function words, each list once, and the little grammar that they give away."""

import re
from functools import lru_cache
from itertools import pairwise, takewhile


def word_set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


PRONOUNS = word_set("he she it they his her its their him them")
POINTERS = word_set("this that these those such")
SPEAKER = word_set("i me my mine we us our ours")
LISTENER = word_set("you your yours")
DETERMINERS = word_set("a an the each every any some all both several many most no")
AUXILIARIES = word_set(
    """am is are was were has have had do does did can could will would may might must shall
    should"""
)
NEGATIONS = word_set("no non not nor never none neither nothing without")
# How the words begin that deny something without a "not".
_DENYING = tuple(
    word_set("unsupport unavail ineligib disallow exclu forbid prohibit banned avoid lack")
)
QUESTION_WORDS = word_set("what who whom whose when where which why how")
PREPOSITIONS = word_set(
    """about above across after against along among around as at before behind below beside between
    beyond by during for from in inside into near of off on onto outside over per since through to
    towards under until up upon via with within"""
)
CONJUNCTIONS = word_set("and or but so yet because although though while whereas if unless than")
FUNCTION_WORDS = frozenset[str]().union(
    *(PRONOUNS, POINTERS, SPEAKER, LISTENER, DETERMINERS, AUXILIARIES),
    *(NEGATIONS, QUESTION_WORDS, PREPOSITIONS, CONJUNCTIONS),
)

WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)?")

_CONTRACTED = {"m": "am", "re": "are", "ve": "have", "ll": "will", "d": "would"}
_IRREGULAR = {"can't": "can not", "cannot": "can not", "won't": "will not", "let's": "let us"}
_BEFORE_IS = PRONOUNS | POINTERS | QUESTION_WORDS | {"there", "here"}
_TO_THE_LISTENER = {"i": "you", "we": "you", "me": "you", "my": "your", "our": "your", "am": "are"}
_TO_THE_LISTENER |= {
    f"{who}'{end}": f"you {verb}" for end, verb in _CONTRACTED.items() for who in ("i", "we")
}
_TO_THE_LISTENER["i'm"] = "you are"
_MOST_OPENING_WORDS = 6


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    """In lower case, with contractions spelled out: "isn't" gives "is" and "not"."""
    found = WORD.findall(lowered := text.lower().replace("’", "'"))
    if "'" not in lowered and "cannot" not in lowered:
        return tuple(found)
    return tuple(part for word in found for part in _spelled_out(word))


def _spelled_out(word: str) -> list[str]:
    stem, _, ending = word.partition("'")
    if word in _IRREGULAR:
        return _IRREGULAR[word].split()
    if word.endswith("n't"):
        return [word[:-3], "not"]
    if ending == "s":
        return [stem, "is"] if stem in _BEFORE_IS else [stem]
    return [stem, _CONTRACTED[ending]] if ending in _CONTRACTED else [word]


def first_word(text: str) -> str:
    found = WORD.search(text, 0, 80)
    return _spelled_out(found[0].lower().replace("’", "'"))[0] if found else ""


def is_negated(text: str) -> bool:
    return not NEGATIONS.isdisjoint(words(text))


def is_denial(text: str) -> bool:
    return is_negated(text) or any(word.startswith(_DENYING) for word in words(text))


def leans_back(sentence: str) -> bool:
    """Whether it opens with a word that stands for something said before."""
    first = first_word(sentence)
    return first in PRONOUNS or first in POINTERS


def points_back(sentence: str) -> bool:
    """Whether it has such a word anywhere."""
    return not (PRONOUNS.isdisjoint(said := words(sentence)) and POINTERS.isdisjoint(said))


def verb_at(text: str) -> int | None:
    """The position among its words of the first that is plainly a verb. Many verbs are missed."""
    said = words(text)
    for at, (word, following) in enumerate(pairwise([*said, ""])):
        before = said[at - 1] if at else "the"
        if word in AUXILIARIES and (word != "may" or (following.isalpha() and at)):
            return at
        if before in ("i", "we", "you", "he", "she", "it", "they") and at == 1:
            return at
        is_inflected = word.endswith(("s", "ed")) and len(word) > 3 and word not in FUNCTION_WORDS
        has_a_subject = before.isalpha() and before not in FUNCTION_WORDS
        is_a_noun = following in ("", "of", "and", "or") or following in AUXILIARIES
        if is_inflected and has_a_subject and not is_a_noun:
            return at
    return None


@lru_cache(maxsize=4096)
def opening(sentence: str) -> str:
    """The words before the verb or a number, which most often say what a sentence is about."""
    start = " ".join(sentence.split(" ", _MOST_OPENING_WORDS + 2)[: _MOST_OPENING_WORDS + 2])
    said, at = words(start), verb_at(start)
    # In "Credit hours expire", what looks like a verb is the subject's last word.
    if at and said[at] not in AUXILIARIES and said[at].endswith("s") and at + 1 < len(said):
        at += said[at + 1].isalpha() and said[at + 1] not in FUNCTION_WORDS
    first = said[:at][:_MOST_OPENING_WORDS]
    return " ".join(takewhile(lambda word: not word[0].isdigit(), first))


def to_the_listener(sentence: str) -> str:
    """What someone says of themselves, as it would be said to them."""
    turned = WORD.sub(
        lambda word: _TO_THE_LISTENER.get(word[0].lower().replace("’", "'"), word[0]), sentence
    )
    return turned[:1].upper() + turned[1:]


def is_asking(sentence: str) -> bool:
    """Whether it is worded as a question, whatever mark ends it."""
    return first_word(sentence) in AUXILIARIES or not QUESTION_WORDS.isdisjoint(words(sentence))

"""The words that keyword search sees. Stores hold them, so a change here is a new format."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

# Han, kana, Hangul, Thai, Lao, Myanmar and Khmer: scripts in which spaces don't mark off words.
_UNSPACED = (
    "\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
    "\uac00-\ud7af\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
)
# Python's \w leaves out the vowel signs of Indic scripts, which would cut their words apart.
_INDIC = "\u0900-\u0963\u0966-\u0dff"
_SIGN = r"(?:\+\+|#(?![a-z0-9]))?"  # C, C++ and C# are three words
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_INDIC}])+{_SIGN})")
_ASCII_TOKEN = re.compile(rf"[a-z0-9]+{_SIGN}")
_ASCII_LOWERED = "".join(c.lower() if c.isalnum() else " " for c in map(chr, range(128)))
_WIDE_PUNCTUATION = re.compile("[‘’“”–—•]")  # often all that keeps a text from the quick way
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
_STOP_WORDS = frozenset(
    """
    a about also am an and are as at be been being but by can could did do does for from had has
    have he her his how i if in into is it its may me might my no not of on or our s she should so
    such t than that the their them then there these they this those to was we were what when where
    which while who whom whose why will with would you your
    """.split()  # noqa: SIM905
)
_REMEMBERED_CHARS = 1500


class _PerThread(threading.local):
    """A stemmer has state, so threads can't share one."""

    def __init__(self) -> None:
        self.stemmer = Stemmer.Stemmer("english", maxCacheSize=0)


_own = _PerThread()


def terms(text: str) -> list[str]:
    """Stemmed words without case, accents or English stop words.

    Chinese, Japanese and the like give each character and each pair of neighbours.
    """
    return list((_remembered if len(text) <= _REMEMBERED_CHARS else _stems)(text))


def _stems(text: str) -> list[str]:
    text = text if text.isascii() else _WIDE_PUNCTUATION.sub(" ", text)
    if not text.isascii():
        words = _words_of_any_script(text)
    elif "+" in text or "#" in text:
        words = _ASCII_TOKEN.findall(text.lower())
    else:
        words = text.translate(_ASCII_LOWERED).split()
    return list(filter(None, map(_stem, words)))


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return "" if word in _STOP_WORDS else str(_own.stemmer.stemWord(word))


# A claim's words are asked for at each step of its way.
_remembered = lru_cache(maxsize=4096)(_stems)


def term_set(text: str) -> frozenset[str]:
    return _remembered_set(text) if len(text) <= _REMEMBERED_CHARS else frozenset(_stems(text))


@lru_cache(maxsize=4096)
def _remembered_set(text: str) -> frozenset[str]:
    return frozenset(_remembered(text))


def _words_of_any_script(text: str) -> list[str]:
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    words: list[str] = []
    for run, word in _TOKEN.findall(unicodedata.normalize("NFC", bare)):
        words += [word] if word else [*run, *(run[at : at + 2] for at in range(len(run) - 1))]
    return words

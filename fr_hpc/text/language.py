"""Whether a text is plainly in another language than English."""

import re
from functools import cache, lru_cache
from typing import Any

from fr_hpc.text.english import word_set

# Words that few other languages share. Most English has one, and never loads the classifier.
_ENGLISH = word_set(
    """
    the and with that this are were have from which not can you your they their it its yes been
    would than there what how does
    """
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_READ_CHARS = 1000
_LEAST_WORDS = 3
# How far another language must lead English, in log-probability. Names and jargon lead by less.
_LEAST_LEAD = 17


@cache
def _classifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


@lru_cache(maxsize=1024)
def is_foreign(text: str) -> bool:
    """False for English, and for what is too short to tell."""
    words = _WORD.findall(text := text[:_READ_CHARS])
    if 20 * sum(word.lower() in _ENGLISH for word in words) >= len(words):
        return False
    latin = sum(letter.isalpha() and letter <= "\u024f" for letter in text)
    is_latin = 2 * latin > sum(map(len, words))
    if not is_latin or len(words) < _LEAST_WORDS or not any(map(str.islower, words)):
        return not is_latin
    ranked = _classifier().rank(" ".join(words))
    return bool(ranked[0][1] - dict(ranked)["en"] > _LEAST_LEAD)

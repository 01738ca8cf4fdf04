"""Whether a text is plainly in another language than English."""

import re
from functools import cache, lru_cache
from typing import Any

# Words that few other languages share. Most English has one, and never loads the classifier.
_ENGLISH = re.compile(
    r"\b(?:the|and|with|that|this|are|were|have|from|which|not|can|you|your|they|their|it|its"
    r"|yes|been|would|than|there|what|how|does)\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_LATIN = re.compile("[A-Za-z\u00c0-\u024f]")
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
    if 20 * len(_ENGLISH.findall(text)) >= len(words):
        return False
    is_latin = 2 * len(_LATIN.findall(text)) > sum(map(len, words))
    if not is_latin or len(words) < _LEAST_WORDS or not any(map(str.islower, words)):
        return not is_latin
    ranked = _classifier().rank(" ".join(words))
    return bool(ranked[0][1] - dict(ranked)["en"] > _LEAST_LEAD)

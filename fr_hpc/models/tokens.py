"""Tokenise pairs of texts word by word, remembering each word, where that gives the same ids.

A judge reads the same words over and over, and looking one up is several times quicker than
normalising and segmenting it again.
"""

import re
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

# Only a lone space between printable ASCII characters: no normaliser joins anything across that.
_BETWEEN_WORDS = re.compile(r" (?<=[!-~] )(?=[!-~])")
_REMEMBERED_WORDS = 100_000
_TRIAL = (" It costs  $1,200.50 (about),\n- or naïve 東京 say. ", "Is it\tso? I don't know")


class Encoded(NamedTuple):
    """The part of a tokenizer's `Encoding` that a classifier reads."""

    ids: list[int]
    type_ids: list[int]
    sequence_ids: list[int | None]


class WordByWord:
    """`tokenizer` is a `tokenizers.Tokenizer` that neither pads nor truncates."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._ids_of = lru_cache(_REMEMBERED_WORDS)(self._tokenise)
        # Where the two texts stand among the special tokens.
        frame = tokenizer.encode("a", "a")
        self._frame = list(zip(frame.ids, frame.type_ids, frame.sequence_ids, strict=True))
        # Other kinds of tokenizer make the space part of a token, or join words.
        kind = str(tokenizer.pre_tokenizer)
        self._is_exact = (
            ("Metaspace" in kind or "BertPreTokenizer" in kind)
            and all(token.special for token in tokenizer.get_added_tokens_decoder().values())
            and self._by_words(_TRIAL).ids == tokenizer.encode(*_TRIAL).ids
        )

    def encode(self, inputs: list[str | tuple[str, str]]) -> list[Any]:
        pairs = [each for each in inputs if isinstance(each, tuple) and all(each)]
        if self._is_exact and len(pairs) == len(inputs):
            return [self._by_words(pair) for pair in pairs]
        return list(self._tokenizer.encode_batch_fast(inputs))

    def _by_words(self, pair: tuple[str, str]) -> Encoded:
        encoded = Encoded([], [], [])
        for special, type_id, text in self._frame:
            ids = [special]
            if text is not None:
                ids = list(chain.from_iterable(map(self._ids_of, _BETWEEN_WORDS.split(pair[text]))))
            encoded.ids.extend(ids)
            encoded.type_ids.extend([type_id] * len(ids))
            encoded.sequence_ids.extend([text] * len(ids))
        return encoded

    def _tokenise(self, word: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(word, add_special_tokens=False).ids
        return ids

"""Tokenise texts word by word, remembering each word, where that gives the same ids.

A judge reads the same words and sentences over and over, and looking one up is many times quicker
than normalising and segmenting it again.
"""

import re
from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

# Only a lone space between printable ASCII characters: no normaliser joins anything across that.
_BETWEEN_WORDS = re.compile(r" (?<=[!-~] )(?=[!-~])")
_BETWEEN_SENTENCES = re.compile(r"\. (?=[!-~])")
_REMEMBERED_WORDS, _REMEMBERED_SENTENCES = 100_000, 10_000
_TRIAL = (" It costs  $1,200.50 (about),\n- or naïve 東京 say. So. ", "Is it\tso? I don't know")


class Encoded(NamedTuple):
    """The part of a tokenizer's `Encoding` that a classifier reads."""

    ids: "array[int]"
    type_ids: "array[int]"
    parts: list[tuple[int | None, int]]  # which text each is, if any, and its number of tokens

    @property
    def sequence_ids(self) -> list[int | None]:
        return [text for text, count in self.parts for _ in range(count)]


class WordByWord:
    """`tokenizer` is a `tokenizers.Tokenizer` that neither pads nor truncates."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        # Ids are kept as bytes, which join without a step for each token.
        self._of_word = lru_cache(_REMEMBERED_WORDS)(self._tokenise_word)
        self._of_sentence = lru_cache(_REMEMBERED_SENTENCES)(self._tokenise_sentence)
        # Where one text, or two, stand among the special tokens.
        self._frames = [
            list(zip(frame.ids, frame.type_ids, frame.sequence_ids, strict=True))
            for frame in (tokenizer.encode("a"), tokenizer.encode("a", "a"))
        ]
        # Other kinds of tokenizer make the space part of a token, or join words.
        kind = str(tokenizer.pre_tokenizer)
        self._is_exact = (
            ("Metaspace" in kind or "BertPreTokenizer" in kind)
            and all(token.special for token in tokenizer.get_added_tokens_decoder().values())
            and all(
                list(self._by_words(texts).ids) == tokenizer.encode(*texts).ids
                for texts in (_TRIAL[:1], _TRIAL)
            )
        )

    def encode(self, inputs: Sequence[str | tuple[str, str]]) -> list[Any]:
        listed = [(each,) if isinstance(each, str) else each for each in inputs]
        if self._is_exact and all(map(all, listed)):
            return [self._by_words(texts) for texts in listed]
        return list(self._tokenizer.encode_batch_fast(inputs))

    def _by_words(self, texts: tuple[str, ...]) -> Encoded:
        ids, type_ids, parts = encoded = Encoded(array("i"), array("i"), [])
        for special, type_id, text in self._frames[len(texts) - 1]:
            if text is None:
                ids.append(special)
            else:
                *whole, last = _BETWEEN_SENTENCES.split(texts[text])
                ids.frombytes(b"".join(map(self._of_sentence, [*(f"{s}." for s in whole), last])))
            parts.append((text, count := len(ids) - len(type_ids)))
            type_ids += array("i", [type_id]) * count
        return encoded

    def _tokenise_sentence(self, sentence: str) -> bytes:
        return b"".join(map(self._of_word, _BETWEEN_WORDS.split(sentence)))

    def _tokenise_word(self, word: str) -> bytes:
        return array("i", self._tokenizer.encode(word, add_special_tokens=False).ids).tobytes()

"""A text cut into the units that are claimed, searched, judged and quoted."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fr_hpc.text.sentences import Span, split_sentences
from fr_hpc.text.terms import terms


class Unit(NamedTuple):
    span: Span
    text: str
    terms: frozenset[str]


@lru_cache(maxsize=4096)
def read_units(text: str) -> Sequence[Unit]:
    pieces = [(span, text[slice(*span)]) for span in split_sentences(text)]
    return [Unit(span, piece, frozenset(terms(piece))) for span, piece in pieces]

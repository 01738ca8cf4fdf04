"""What goes into a store, and what a search gives back."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    content: str
    title: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Hit:
    """`content` is the document's text from `start` to `end`. `score` lies within 0 to 1."""

    id: str
    document_id: str
    content: str
    score: float
    start: int
    end: int
    title: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

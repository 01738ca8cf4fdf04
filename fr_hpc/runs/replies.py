"""What models replied for a record is kept with its row, so that a later run needn't ask again."""

import hashlib
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

Question = TypeVar("Question")
T = TypeVar("T")

_REPLY = "SELECT reply FROM replies WHERE key = ? LIMIT 1"
_encode = msgspec.json.Encoder(order="deterministic").encode


class Replies(msgspec.Struct):
    """Those for one record, each by the digest of its model and its question."""

    by_key: dict[str, Any] = {}
    reused: int = 0  # how many came from an earlier run


# In a run's task process: the running record's replies, and the file of an earlier run's.
noting: ContextVar[tuple[Replies, Path | None]] = ContextVar("noting")


def digest(*parts: Any) -> str:
    return hashlib.blake2b(_encode(parts), digest_size=12).hexdigest()


async def reuse_or_ask(
    model: str,
    questions: Sequence[Question],
    ask: Callable[[list[Question]], Awaitable[Sequence[T]]],
    kind: type[T],
    in_full: Callable[[Question], Any] = lambda question: question,
) -> list[T]:
    """A reply to each question. Nothing but `model` and `in_full(question)` may decide it."""
    replies, earlier = noting.get((Replies(), None))
    keys = [digest(model, in_full(question)) for question in questions]
    known = replies.by_key
    for key in keys:
        if earlier and key not in known:
            with suppress(sqlite3.Error):  # the model can still answer
                for (reply,) in _open(earlier).execute(_REPLY, [bytes.fromhex(key)]):
                    known[key] = msgspec.json.decode(reply, type=kind)
                    replies.reused += 1
    if new := {key: each for key, each in zip(keys, questions, strict=True) if key not in known}:
        known.update(zip(new, await ask(list(new.values())), strict=True))
    return [known[key] for key in keys]


@cache
def _open(path: Path) -> sqlite3.Connection:
    # Nothing writes to it any more, so it needs no locks.
    return sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)

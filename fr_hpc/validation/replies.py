"""Get a list out of a model's reply: forgiving about its wrapping, strict about its content."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from fr_hpc.errors import CheckError
from fr_hpc.models.client import Reply, Request
from fr_hpc.validation import prompts
from fr_hpc.validation.claims.thinking import without_thinking

T = TypeVar("T")
Ask = Callable[[Request], Awaitable[Reply]]

ATTEMPTS = 3

_JSON_START = re.compile(r'\{\s*"|\[\s*[\[\]{"]')
_DECODER = json.JSONDecoder(strict=False)  # models leave raw line breaks in strings


class UnreadableError(ValueError):
    """What is wrong with a reply, in words that go back to the model."""


class _Value(NamedTuple):
    value: Any
    text: str
    alone: bool  # no prose shares its lines


async def ask_until_read(
    ask: Ask, request: Request, read: Callable[[Reply], T], failure: type[CheckError], wanted: str
) -> T:
    """Ask, and while `read` can't read the reply, say why and ask again."""
    asked = request
    for _ in range(ATTEMPTS):
        reply = await ask(asked)
        try:
            return read(reply)
        except UnreadableError as error:
            problem = str(error)
        asked = request._replace(system=request.system + prompts.REMINDER.format(problem=problem))
    raise failure(
        f"No {wanted} could be read from the model's reply in {ATTEMPTS} attempts: {problem}. "
        f"Try a stronger model. It said: {reply.text[:200]!r}",
        reply.text,
    )


def read_list(reply: str, key: str, quoted: str = "") -> list[Any]:
    """The reply's one list, bare or under `key`, amid any thoughts, fences and prose.

    Where it has several values, those that also stand in `quoted` are taken as quotations.
    """
    found = _json_values(_after_thoughts(reply))
    if len(found) > 1:
        found = [each for each in found if each.text not in quoted] or found
        found = [each for each in found if each.alone] or found
    if not found:
        raise UnreadableError("it holds no JSON")
    if any(each.value != found[0].value for each in found):
        raise UnreadableError("it holds several JSON values")
    value, _, alone = found[0]
    items = value.get(key) if isinstance(value, dict) else value
    if not isinstance(items, list):
        raise UnreadableError(f'it has no list under "{key}"')
    # An empty list gives the best score, so it must be the answer and not an aside or an apology.
    if not items and not (alone and len(value) <= 1):
        raise UnreadableError("its empty list is mixed with other words")
    return items


def _after_thoughts(reply: str) -> str:
    """Only what opens the reply is taken off, since a claim in its JSON may quote a tag."""
    if _JSON_START.match(reply.lstrip()) or reply.lstrip().startswith("`"):
        return reply
    return reply[len(reply) - len(without_thinking(reply).lstrip()) :]


def _json_values(text: str) -> list[_Value]:
    values, position = [], 0
    while start := _JSON_START.search(text, position):
        before = text[position : start.start()].rpartition("\n")[2]
        try:
            value, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            # Reading on would find the whole parts of a reply that was cut off.
            raise UnreadableError("its JSON is broken or unfinished") from None
        line_end = text.find("\n", position)
        after = text[position : line_end if line_end >= 0 else None]
        alone = (before + after).replace("`", " ").strip().lower() in ("", "json")
        values.append(_Value(value, text[start.start() : position], alone))
    return values

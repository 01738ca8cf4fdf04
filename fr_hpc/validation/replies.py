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
_LIKE_AN_ANSWER = re.compile(r'\[\s*\{|":\s*\[\s*"')


class UnreadableError(ValueError):
    """What is wrong with a reply, in words that go back to the model."""


class _Value(NamedTuple):
    value: Any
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


def read_list(reply: str, key: str) -> list[Any]:
    """The reply's one list, bare or under `key`, amid any thoughts, fences and prose.

    Of two that differ, either may be a quotation of the user's text, so neither is taken.
    """
    found = _json_values(after_thoughts(reply))
    # An aside may show what an empty reply would look like.
    found = [each for each in found if each.alone or each.value not in ([], {key: []})] or found
    if not found:
        raise UnreadableError("it holds no JSON")
    if any(each.value != found[0].value for each in found):
        raise UnreadableError("it holds several JSON values")
    value, alone = found[0].value, any(each.alone for each in found)
    items = value.get(key) if isinstance(value, dict) else value
    if not isinstance(items, list):
        raise UnreadableError(f'it has no list under "{key}"')
    # An empty list gives the best score, so it must be the answer and not an aside or an apology.
    if not items and not (alone and len(value) <= 1):
        raise UnreadableError("its empty list is mixed with other words")
    return items


def after_thoughts(reply: str) -> str:
    """Only what opens the reply is taken off, since a claim in its JSON may quote a tag."""
    if _JSON_START.match(reply := reply.lstrip()) or reply.startswith("`"):
        return reply
    start = len(reply) - len(without_thinking(reply).lstrip())
    # Where no tag opened them, the closing one may be a quotation that follows the real answer.
    is_in_doubt = not reply.startswith(("<", "[", "◁")) and _LIKE_AN_ANSWER.search(reply, 0, start)
    return reply if is_in_doubt else reply[start:]


def _with_each_key_once(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    once = dict(fields)
    if any(once[key] != value for key, value in fields):
        raise UnreadableError("it gives one key two values")
    return once


# Models leave raw line breaks in strings.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_with_each_key_once)


def _json_values(text: str) -> list[_Value]:
    values, position = [], 0
    while start := _JSON_START.search(text, position):
        before = text[position : start.start()].rpartition("\n")[2]
        try:
            value, position = _DECODER.raw_decode(text, start.start())
        except UnreadableError:
            raise
        except (ValueError, RecursionError):
            # Reading on would find the whole parts of a reply that was cut off.
            raise UnreadableError("its JSON is broken or unfinished") from None
        line_end = text.find("\n", position)
        after = text[position : line_end if line_end >= 0 else None]
        alone = (before + after).replace("`", " ").strip().lower() in ("", "json")
        values.append(_Value(value, alone))
    return values

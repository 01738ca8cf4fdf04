"""Results go to stdout and everything else to stderr; a pipe gets no colour.

Answers, ids and logs can hold escape codes, which a terminal would obey. This module turns them
into text for every command: on all of stdout, and in notes, warnings and what rich prints.
"""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from typing import TYPE_CHECKING, Any, TextIO, cast

import click
import orjson

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def as_text(text: str) -> str:
    """JSON leaves the codes from 7f up as they are, so those get a form that it reads back."""
    return _CONTROL.sub(
        lambda found: ("\\x%02x" if found[0] < " " else "\\u%04x") % ord(found[0]), text
    )


class _TextOnly:
    """A stream that writes escape codes as text. Colours go past it, through `console`."""

    def __init__(self, stream: TextIO) -> None:
        self.unfiltered = stream

    def write(self, text: str) -> int:
        self.unfiltered.write(as_text(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


@contextmanager
def escapes_as_text(context: click.Context) -> Iterator[None]:
    """stderr itself is left alone, since libraries draw their progress bars on it."""
    context.color = True  # or click would drop some codes from a pipe, and so hide them
    before = logging.lastResort
    logging.lastResort = logging.StreamHandler(cast(TextIO, _TextOnly(sys.stderr)))
    logging.lastResort.setLevel(logging.WARNING)
    try:
        with redirect_stdout(cast(TextIO, _TextOnly(sys.stdout))):
            yield
    finally:
        logging.lastResort = before


def console(*, stderr: bool = False) -> "Console":
    return _console(None if stderr else getattr(sys.stdout, "unfiltered", sys.stdout))


@cache
def _console(stdout: TextIO | None) -> "Console":
    from rich.console import Console
    from rich.segment import Segment

    class TextOnlyConsole(Console):
        def render(self, *args: Any, **kwargs: Any) -> Iterator[Segment]:
            for each in super().render(*args, **kwargs):
                yield each if each.control else each._replace(text=as_text(each.text))

    # Users' text must stay text, so rich may not read markup in it.
    return TextOnlyConsole(
        file=stdout, stderr=not stdout, markup=False, emoji=False, highlight=False
    )


def show(*parts: str | tuple[str, str]) -> None:
    """Print one line that holds users' text. A part is text, or text and its style."""
    from rich.text import Text

    console().print(Text.assemble(*parts), soft_wrap=True)


def note(message: str) -> None:
    click.echo(as_text(message), err=True)


def print_json(value: Any) -> None:
    click.echo(orjson.dumps(value, default=str, option=orjson.OPT_INDENT_2).decode())

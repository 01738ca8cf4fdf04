"""Results go to stdout and everything else to stderr; a pipe gets no colour."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

import click
import orjson

if TYPE_CHECKING:
    from rich.console import Console


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    # Users' text must stay text, so rich may not read markup in it.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show(*parts: str | tuple[str, str]) -> None:
    """Print one line that holds users' text. A part is text, or text and its style."""
    from rich.text import Text

    line = Text.assemble(*parts)
    # A document could hold escape codes, which the terminal would obey.
    line.plain = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", line.plain)
    console().print(line, soft_wrap=True)


def note(message: str) -> None:
    click.echo(message, err=True)


def print_json(value: Any) -> None:
    click.echo(orjson.dumps(value, default=str, option=orjson.OPT_INDENT_2).decode())

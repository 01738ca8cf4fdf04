"""Fill the templates. Whatever a user named reaches a script only through `quote`."""

import json
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fr_hpc.errors import SettingsError
from fr_hpc.files import shipped

# Schedulers read a script line by line and know nothing of its quoting, so a line break or a "#"
# could start a directive. The rest are harmless in quotes, but look like mistakes to shellcheck.
_SUSPECT = re.compile(r"[#$`\\'~‘’“”]")


def quote(value: object) -> str:
    """One word of bash, on one line, that stands for exactly `value`."""
    text = str(value)
    if "\0" in text:
        raise SettingsError(f"{text!r} holds a null character, which no program can be given.")
    if text.isprintable() and not _SUSPECT.search(text):
        return shlex.quote(text)
    return "$'" + "".join(map(_escape, text)) + "'"


def _escape(character: str) -> str:
    if character.isprintable() and not _SUSPECT.match(character):
        return character
    return "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))


def _comment(text: str) -> str:
    return f"# {text if text.isprintable() and '#' not in text else quote(text)}"


def fill(template: str, folders: Iterable[str | Path | None] = (), /, **values: Any) -> str:
    """Render the template of this name from the first of `folders` that has it, or else ours."""
    import jinja2

    search_path = [*filter(None, folders), shipped("templates")]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(search_path, encoding="utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        # Jinja's own marks for a comment would swallow bash's ${#name}.
        comment_start_string="{##",
    )
    templates.filters["quote"] = quote
    templates.filters["comment"] = _comment
    templates.filters["toml"] = lambda text: json.dumps(text, ensure_ascii=False)
    try:
        return templates.get_template(template).render(values)
    except jinja2.TemplateError as error:
        raise SettingsError(f"The template {template} can't be filled: {error}") from None

"""Fill the templates. Whatever a user named reaches a script only through `quote`."""

import os
import re
import shlex
from typing import Any

from fr_hpc.errors import SettingsError
from fr_hpc.files import shipped
from fr_hpc.schedulers.base import BatchJob
from fr_hpc.schedulers.environment import THREAD_VARIABLES
from fr_hpc.schedulers.site import Site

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


def render_script(template: str, job: BatchJob, site: Site, **values: Any) -> str:
    """Render the site's own template of this name, or else the shipped one."""
    import jinja2

    folders = [site.templates] if site.templates else []
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, shipped("templates")], encoding="utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        # Jinja's own marks for a comment would swallow bash's ${#name}.
        comment_start_string="{##",
    )
    templates.filters["quote"] = quote
    own_directives = job.light and site.gather_directives is not None
    try:
        return templates.get_template(template).render(
            job=job,
            site=site,
            request=job.request(site),
            queue=(job.light and site.gather_queue) or site.queue,
            directives=site.gather_directives if own_directives else site.directives,
            folder=job.folder.absolute(),
            log_stem=job.log_stem.absolute(),
            thread_variables=THREAD_VARIABLES,
            **values,
        )
    except jinja2.TemplateError as error:
        raise SettingsError(f"The template {template} can't be filled: {error}") from None

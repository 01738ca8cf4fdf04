"""A script's directives as options, so that a user's can take the place of ours."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers.resources import Resources
from fr_hpc.schedulers.site import Site

SIZES = ("time", "cpus", "memory", "gpus")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")


class Option(NamedTuple):
    name: str
    value: str
    text: str  # as it was written
    subject: str  # what it decides. Of two options with one subject, only one may stand


class Directives:
    """One scheduler's way of writing options into a script."""

    mark = ""  # begins each such line
    subjects: Mapping[str, str] = {}  # where an option's subject is not just its name
    reserved: tuple[str, ...] = ()  # options with which frhpc could not run or find its jobs
    for_workers: tuple[str, ...] = ()  # those that would make a gather job wait for a worker's node
    keys: Mapping[str, str] = {}  # the subject of each flag's key, where that is no size
    mail: tuple[str, ...] = ()  # those that ask for mail
    recipient = ""  # the one that says where it goes

    def __init__(self, site: Site) -> None:
        self.site = site

    def split(self, word: str) -> tuple[str, str]:
        """Part an option's name from a value that is joined to it."""
        return word, ""

    def subject(self, name: str, value: str) -> str:
        return self.subjects.get(name, name)

    def as_resources(self, option: Option) -> dict[str, int | str]:
        """The key of [resources] that says the same, where there is one."""
        return {}

    def read(self, lines: Iterable[str]) -> list[Option]:
        groups: list[list[str]] = []
        for word in (word for line in lines for word in _WORD.findall(line)):
            if re.match(r"--?[A-Za-z]", word) or not groups:
                groups.append([])
            groups[-1].append(word)
        options = []
        for first, *rest in groups:
            name, value = self.split(first)
            value = re.sub(r"""^(["'])(.*)\1$""", r"\2", value or "".join(rest[:1]))
            options.append(Option(name, value, " ".join([first, *rest]), self.subject(name, value)))
        return options

    def of(self, light: bool) -> list[Option]:
        """The user's options for a worker, or for a gather job."""
        own = self.site.gather_directives if light else None
        options = self.read(self.site.directives if own is None else own)
        if clash := [option.text for option in options if option.name in self.reserved]:
            raise SettingsError(
                f"frhpc can't run its jobs with the directive {clash[0]}. Take it out of the site "
                "profile; resources.workers and `throttle` shape the array."
            )
        options = [option for option in options if option.name not in self.mail]
        return self.inherited(options) if light and own is None else options

    def inherited(self, options: list[Option]) -> list[Option]:
        """Those of a worker's options that suit a gather job, which is small and has no GPU."""
        return [option for option in options if option.subject not in (*SIZES, *self.for_workers)]

    def for_last_job(self) -> list[Option]:
        """The options with which a run's last job sends the mail that the user asked for."""
        options = self.read([*self.site.directives, *(self.site.gather_directives or ())])
        if not (asked := self.mail_at_end([o for o in options if o.name in self.mail])):
            return []
        return self.read([asked]) + [o for o in options if o.name == self.recipient][-1:]

    def mail_at_end(self, asked: list[Option]) -> str:
        """The one option that stands for all those that ask for mail."""
        return ""

    def merge(self, ours: list[Option], theirs: list[Option], request: Resources) -> list[str]:
        """The options that stand. Schedulers differ on which of two wins, or refuse the pair."""
        taken = {option.subject for option in theirs}
        return [o.text for o in [*(o for o in ours if o.subject not in taken), *theirs]]

    def add_to(self, script: str, theirs: list[Option], request: Resources) -> str:
        block = re.search(rf"(?m)(^{self.mark} .*\n)+", script)
        if not (theirs and block):
            return script
        ours = self.read(line.removeprefix(self.mark) for line in block[0].splitlines())
        lines = [f"{self.mark} {text}\n" for text in self.merge(ours, theirs, request)]
        return script.replace(block[0], "".join(lines), 1)

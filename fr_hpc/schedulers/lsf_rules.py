"""An LSF site's rules: how its options clash, what its limits are, and what breaking one means."""

import re

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers.directives import Directives, Option
from fr_hpc.schedulers.limits import AskSite, Limits, megabytes
from fr_hpc.schedulers.resources import Resources

# LSF's words for a job that it refuses or holds back, and the setting that may mend it.
ADVICE = {
    r"RUNLIMIT": "lower resources.time",
    r"MEMLIM|resource \(mem\)": "if that lasts, lower resources.memory, or correct the site "
    "profile's `memory_unit` and `memory_scope`",
    r"Too many (tasks|processors)|spanning requirement": "if that lasts, lower resources.cpus",
    r"No such queue|cannot use the queue": "correct `queue` or `gather_queue` in the site profile",
    r"[Uu]ser group": "correct `group` in the site profile",
    r"index too large|Pending job threshold": "lower `max_array` in the site profile",
    r"gmodel": "correct `gpu_type` in the site profile; it needs LSB_GPU_NEW_SYNTAX=extend",
    r"GPU|ngpus": "check resources.gpus and the site profile's `gpu_type`. Where a queue demands "
    "a GPU, the gather job needs `gather_queue` or gather_resources.gpus there",
    r"[Ii]llegal option|Bad resource requirement|never satisfied": "check the site profile's "
    "`directives` and `lsf_dialect`",
}
_SECTION = re.compile(r"(\w+)\[([^]]*)\]")


class LsfDirectives(Directives):
    mark = "#BSUB"
    subjects = {"-W": "time", "-n": "cpus", "-gpu": "gpus", "-oo": "-o", "-rn": "-r"}
    reserved = ("-J", "-K", "-I", "-Ip", "-Is")
    for_workers = ("-x", "-m")
    keys = {"site.queue": "-q", "site.account": "-P", "site.qos": "-sla", "site.group": "-G"}
    mail, recipient = ("-N", "-Ne", "-B"), "-u"
    takes_several_requirements = True

    def mail_at_end(self, asked: list[Option]) -> str:
        # -Ne asks for mail only from a job that fails.
        return ("-Ne" if {option.name for option in asked} == {"-Ne"} else "-N") if asked else ""

    def subject(self, name: str, value: str) -> str:
        reserves_memory = name == "-R" and re.search(r"rusage\[[^]]*\bmem=", value)
        return "memory" if reserves_memory else super().subject(name, value)

    def as_resources(self, option: Option) -> dict[str, int | str]:
        if option.name == "-W" and (time := re.fullmatch(r"(?:(\d+):)?(\d+)", option.value)):
            return {"time": f"{60 * int(time[1] or 0) + int(time[2])}m"}
        is_count = option.name == "-n" and option.value.isdecimal()
        return {"cpus": int(option.value)} if is_count else {}

    def inherited(self, options: list[Option]) -> list[Option]:
        # A requirement's choice of hosts holds for gather too, but not what it reserves on them.
        choices = [
            re.sub(r"rusage\[[^]]*\]", "", o.value).strip() for o in options if o.name == "-R"
        ]
        others = [o for o in super().inherited(options) if o.name not in ("-R", "-M")]
        return others + self.read(f'-R "{choice}"' for choice in choices if choice)

    def merge(self, ours: list[Option], theirs: list[Option], request: Resources) -> list[str]:
        """A user's -R keeps those sections of ours that it doesn't speak of."""
        own, given = ([o.value for o in each if o.name == "-R"] for each in (ours, theirs))
        if not given:
            return super().merge(ours, theirs, request)
        rest = [[o for o in each if o.name != "-R"] for each in (ours, theirs)]
        said = " ".join(given)
        sections = dict(_SECTION.findall(" ".join(own)))
        if "{" in said:  # a compound requirement can't be added to
            sections.clear()
        if "span[" in said:
            sections.pop("span", None)
        if any(option.subject == "memory" for option in theirs):
            sections = {name: text for name, text in sections.items() if name == "span"}
        if self.takes_several_requirements:
            lines = [option.text for option in theirs if option.name == "-R"]
        else:
            lines = []
            for value in given:
                bare = _SECTION.sub("", value).strip()  # LSF reads that as a select
                for name, text in [*_SECTION.findall(value), *([("select", bare)] if bare else [])]:
                    form = "{} && ({})" if name == "select" else "{}:{}"
                    sections[name] = form.format(sections[name], text) if name in sections else text
        kept = " ".join(f"{name}[{text}]" for name, text in sections.items())
        return [
            *super().merge(rest[0], rest[1], request),
            *([f'-R "{kept}"'] if kept else []),
            *lines,
        ]


class OpenLavaDirectives(LsfDirectives):
    takes_several_requirements = False


def read_limits(ask: AskSite, queue: str) -> Limits:
    limits = Limits()
    text = ask("bqueues", "-l", queue) if queue and " " not in queue else ""
    # A queue's defaults come first, and are no ceiling.
    text = re.sub(r"(?s)DEFAULT LIMITS:.*?(MAXIMUM LIMITS:|SCHEDULING PARAMETERS)", "", text)
    for names, values in re.findall(r"(?m)^((?: +[A-Z]+LIMIT)+) *\n(.*)", text):
        # Times and sizes have units, and the other limits are bare numbers.
        times = [name for name in names.split() if name in ("CPULIMIT", "RUNLIMIT")]
        sizes = [name for name in names.split() if re.match("FILE|DATA|STACK|CORE|MEM|SWAP", name)]
        found = dict(zip(times, re.findall(r"(\d+)[.\d]* min", values), strict=False))
        found |= dict(zip(sizes, re.findall(r"[\d.]+ [KMGT]", values), strict=False))
        if "RUNLIMIT" in found:
            limits.cap("time", int(found["RUNLIMIT"]), f"the queue {queue}")
        limits.cap("memory", megabytes(found.get("MEMLIMIT", "")), f"the queue {queue}")
    # LSF accepts a job that no host could hold, and leaves it pending for ever.
    slots = re.findall(r"(?m)^\S+\s+\w+\s+[-\d]+\s+([-\d]+)\s", ask("bhosts", "-w"))
    if slots and "-" not in slots:
        limits.cap("cpus", max(map(int, slots)) or None, "the largest host")
    if sizes := re.findall(r"(?m)^(?:\S+\s+){5}([\d.]+[MGT])\s", ask("lshosts", "-w")):
        largest_mb = max(megabytes(size) or 0 for size in sizes)
        # LSF reserves from the memory that is free, which is never all of it.
        limits.cap("memory", int(0.95 * largest_mb), "the largest host")
    return limits


def gpu_models(ask: AskSite) -> list[str]:
    table = ask("lshosts", "-gpu", "-w")
    return sorted(set(re.findall(r"(?m)^\S*\s+\d+\s+([A-Za-z]\S*)\s", table)))


def gpu_model(gpu_type: str, models: list[str]) -> str:
    """LSF's own name for a kind of GPU. A job that names any other would pend for ever."""
    if not models or {gpu_type, gpu_type.rpartition("-")[0]} & set(models):  # NAME or NAME-80G
        return gpu_type
    matches = [model for model in models if gpu_type.lower() in model.lower()]
    if len(matches) != 1:
        raise SettingsError(
            f"LSF has {'several GPU models like' if matches else 'no GPU model'} '{gpu_type}'. "
            f"Set the site profile's `gpu_type` to one of: {', '.join(matches or models)}."
        )
    return matches[0]

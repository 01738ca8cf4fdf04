"""A site's limits on one job, and how a request is made to fit them."""

import re
from collections.abc import Callable, Collection

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers.resources import Resources

AskSite = Callable[..., str]  # runs a command that asks about the site, and returns its answer


class Limit(msgspec.Struct, frozen=True, order=True):
    value: int
    source: str  # whose rule it is, as in "the QOS short"


class Limits(msgspec.Struct):
    """Keyed as [resources] is. Time is in minutes and memory in MB."""

    most: dict[str, Limit] = {}
    least: dict[str, Limit] = {}
    jobs: Limit | None = None  # how many a user may have queued and running
    counted: str = ""  # tells the scheduler's query program which jobs count towards that
    unknown: str = ""  # why some limits could not be read

    def cap(self, key: str, value: int | None, source: str) -> None:
        if value is not None:
            limit = Limit(value, source)
            self.most[key] = min(limit, self.most.get(key, limit))


def megabytes(size: str) -> int | None:
    """A size as schedulers print it, such as "4G" or "250 G". A bare number is in MB."""
    if found := re.fullmatch(r"(\d+\.?\d*) ?([KMGTP]?)", size):
        return int(float(found[1]) * 1024.0 ** ("KMGTP".index(found[2] or "M") - 1))
    return None


def amount(key: str, value: int) -> str:
    """As a job file would say it."""
    if key == "time":
        return f"{value}m" if value % 60 else f"{value // 60}h"
    if key == "memory":
        return f"{value}MB" if value % 1024 else f"{value // 1024}GB"
    return str(value)


def fit(
    asked: Resources, limits: Limits, *, light: bool, fixed: Collection[str], skip: Collection[str]
) -> tuple[Resources, list[str]]:
    """The request within the limits, and a sentence for each change.

    The keys in `fixed` are the user's choice, so one that breaks a limit is an error. Time is
    always cut, as a run that needs more goes on in further rounds. Those in `skip` are
    asked for in some other way.
    """
    who, table = ("The gather job", "gather_resources") if light else ("A worker", "resources")
    queue = "gather_queue" if light else "queue"
    wanted = {
        "gpus": asked.gpus,
        "cpus": asked.cpu_count,
        "memory": asked.memory_mb,
        "time": asked.time_min,
    }
    changes: dict[str, int | str] = {}
    remarks = []
    for key, value in wanted.items():
        if key in skip:
            continue
        if (limit := limits.most.get(key)) and value > limit.value:
            rule = f"{limit.source} allows at most"
        elif (limit := limits.least.get(key)) and value < limit.value:
            rule = f"{limit.source} demands at least"
        else:
            continue
        old, new = amount(key, value), amount(key, limit.value)
        if key in fixed and key != "time":
            raise SettingsError(
                f"{who} could never start: it asks for {key} = {old}, and {rule} {new}. "
                f"Change {table}.{key}, or the site profile's `{queue}` or `qos`."
            )
        changes[key] = new if key in ("time", "memory") else limit.value
        remarks.append(f"{who} asks for {key} = {new} in place of {old}: {rule} {new}.")
        if key == "gpus":
            remarks[-1] += " To spare the GPU, name a queue without that rule as `gather_queue`."
    return msgspec.structs.replace(asked, **changes), remarks

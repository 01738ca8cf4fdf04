"""A Slurm site's rules: how its options clash, what its limits are, and what breaking one means."""

import math
import os
import pwd
import re

from fr_hpc.schedulers.directives import Directives, Option
from fr_hpc.schedulers.limits import AskSite, Limit, Limits, megabytes
from fr_hpc.schedulers.resources import Resources

# Slurm's words for a job that it refuses or will never start, and the setting that mends it.
ADVICE = {
    r"PartitionTimeLimit|MaxWall|time limit is invalid": "lower resources.time",
    r"QOSMinGRES": "the QOS demands a GPU: raise resources.gpus or, for the gather job, set "
    "`gather_queue` or gather_resources.gpus in the site profile",
    r"QOSMin": "the QOS demands a larger job: raise resources.cpus or resources.memory",
    r"Max(Cpu|Billing)Per(Job|Node)": "lower resources.cpus",
    r"MaxMem(ory)?Per(Job|Node|Limit)|Memory specification": "lower resources.memory",
    r"MaxGRESPer(Job|Node)": "lower resources.gpus",
    r"MinutesPerJob": "lower resources.time, or what a worker asks for",
    r"Submit\w*(Limit|PerAccount)": "you may queue no more jobs: wait for some to end, or lower "
    "resources.workers or the site profile's `queued_rounds`",
    r"job array specification": "lower `max_array` in the site profile",
    r"PartitionConfig|BadConstraints|node configuration is not available|generic resource": (
        "no node of the queue suits it: check resources.gpus, .cpus and .memory, and the site "
        "profile's `queue`, `gpu_type` and `directives`"
    ),
    r"Invalid ?[Aa]ccount|AccountNotAllowed": "correct `account` in the site profile",
    r"InvalidQOS|Invalid qos|QOSNotAllowed": "correct `qos` in the site profile",
    r"[Ii]nvalid partition|PartitionNodeLimit": "correct `queue` or `gather_queue` in the site "
    "profile",
    r"DependencyNeverSatisfied|Max\w+Per(Job|Node)": "check the site profile's `directives`",
}
_TRES = {"cpu": "cpus", "mem": "memory", "gres/gpu": "gpus"}
_ACCOUNT_FIELDS = "Account,Partition,QOS,DefaultQOS,MaxWall,MaxSubmitJobs,MaxTRES,MaxTRESPerNode"
_QOS_FIELDS = (
    "Name,Flags,MaxWall,MaxSubmitJobsPerUser,MaxSubmitJobsPerAccount,MaxTRES,MaxTRESPerNode,"
    "MaxTRESPerUser,MinTRES"
)
_GROUP_FIELDS = ",GrpSubmitJobs,GrpTRES"

SlurmFields = dict[str, str]


class SlurmDirectives(Directives):
    mark = "#SBATCH"
    subjects = {
        **dict.fromkeys(("--time", "-t"), "time"),
        **dict.fromkeys(("--cpus-per-task", "-c", "--cpus-per-gpu"), "cpus"),
        **dict.fromkeys(("--mem", "--mem-per-cpu", "--mem-per-gpu"), "memory"),
        **dict.fromkeys(("--gpus", "-G", "--gpus-per-node", "--gpus-per-task"), "gpus"),
        **dict.fromkeys(("--gpus-per-socket", "--ntasks-per-gpu"), "gpus"),
        "-p": "--partition",
        "-A": "--account",
        "-q": "--qos",
        "-o": "--output",
        "-M": "--clusters",
        "--cluster": "--clusters",
        "--no-requeue": "--requeue",
    }
    reserved = ("--array", "-a", "--wait", "-W", "--wrap", "--test-only")
    for_workers = (
        *("--exclusive", "--constraint", "-C", "--prefer", "--nodelist", "-w", "--nodefile", "-F"),
        *("--gres", "--gres-flags", "--gpu-bind", "--gpu-freq", "--licenses", "-L", "--tmp"),
        *("--mincpus", "--ntasks", "-n", "--ntasks-per-node", "--nodes", "-N"),
    )
    keys = {"site.queue": "--partition", "site.account": "--account", "site.qos": "--qos"}
    mail, recipient = ("--mail-type",), "--mail-user"

    def split(self, word: str) -> tuple[str, str]:
        name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        return name, value

    def subject(self, name: str, value: str) -> str:
        is_gpu = name == "--gres" and re.search(r"(^|,)(gres[:/])?gpu\b", value)
        return "gpus" if is_gpu else super().subject(name, value)

    def as_resources(self, option: Option) -> dict[str, int | str]:
        if option.subject == "time" and (time_min := minutes(option.value)):
            return {"time": f"{time_min}m"}
        is_count = option.name in ("--cpus-per-task", "-c") and option.value.isdecimal()
        return {"cpus": int(option.value)} if is_count else {}

    def mail_at_end(self, asked: list[Option]) -> str:
        events = {event for option in asked for event in option.value.upper().split(",")} - {"NONE"}
        # END alone sends nothing for a job that fails.
        return f"--mail-type={'FAIL' if events == {'FAIL'} else 'END,FAIL'}" if events else ""

    def merge(self, ours: list[Option], theirs: list[Option], request: Resources) -> list[str]:
        # sbatch refuses a --time-min above the time, and heeds only the last --gres.
        theirs = [
            option
            for option in theirs
            if option.name != "--time-min" or (minutes(option.value) or 0) <= request.time_min
        ]
        merged = self.read(super().merge(ours, theirs, request))
        gres = ",".join(option.value for option in merged if option.name == "--gres")
        texts = (f"--gres={gres}" if option.name == "--gres" else option.text for option in merged)
        return list(dict.fromkeys(texts))


def minutes(text: str) -> int | None:
    """A time in any form of man sbatch, --time. None for UNLIMITED and the like."""
    if not (time := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)):
        return None
    parts = [int(part) for part in time[2].split(":")]
    units_min = (60, 1, 1 / 60) if time[1] or len(parts) == 3 else (1, 1 / 60)
    clock_min = sum(part * unit for part, unit in zip(parts, units_min, strict=False))
    return 1440 * int(time[1] or 0) + math.ceil(clock_min)


def read_limits(
    ask: AskSite, config: SlurmFields, partition: str, account: str, qos: str
) -> Limits:
    """The limits on a job with these options, any of which may be empty for the default."""
    if "," in partition:
        # The job runs in whichever suits it, so only what would shut it out of one is fitted.
        each = [read_limits(ask, config, name, account, qos) for name in partition.split(",")]
        times = [limits.most["time"] for limits in each if "time" in limits.most]
        most = {"time": min(times)} if times else {}
        return Limits(most, jobs=each[0].jobs, counted=each[0].counted)
    limits = Limits()
    table = ask("scontrol", "--all", "--oneliner", "show", "partition")
    rows = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in table.splitlines()]
    key, wanted = ("PartitionName", partition) if partition else ("Default", "YES")
    if not (row := next((row for row in rows if row.get(key) == wanted), None)):
        return limits
    name, flags = row["PartitionName"], ""
    if re.search("limits|safe", config.get("AccountingStorageEnforce", "")):
        flags = _add_accounting(limits, ask, config["ClusterName"], row, account, qos)
    if "PartitionTimeLimit" not in flags:  # a QOS with that flag may outlast the partition's limit
        limits.cap("time", minutes(row.get("MaxTime", "")), f"the partition {name}")
    limits.cap("memory", megabytes(row.get("MaxMemPerNode", "")), f"the partition {name}")
    table = ask("sinfo", "--noheader", "--exact", f"--partition={name}", "--format=%c|%m")
    if nodes := re.findall(r"(?m)^(\d+)\|(\d+)", table):
        for key, sizes in zip(("cpus", "memory"), zip(*nodes, strict=True), strict=True):
            limits.cap(key, max(map(int, sizes)), f"the largest node of {name}")
    return limits


def _add_accounting(
    limits: Limits, ask: AskSite, cluster: str, partition: SlurmFields, account: str, qos: str
) -> str:
    """Add the limits of the association and the QOSs. Returns the flags of the job's QOS."""

    def show(entity: str, fields: str, *where: str) -> list[SlurmFields]:
        table = ask("sacctmgr", "-nP", "show", entity, "where", *where, f"format={fields}")
        rows = (line.split("|") for line in table.splitlines() if line)
        return [dict(zip(fields.split(","), row, strict=False)) for row in rows]

    user, name = pwd.getpwuid(os.getuid()).pw_name, partition["PartitionName"]
    for row in [] if account else show("user", "DefaultAccount", user, f"cluster={cluster}"):
        account = row["DefaultAccount"]
    rows = show("assoc", _ACCOUNT_FIELDS + _GROUP_FIELDS, f"user={user}", f"cluster={cluster}")
    if not rows:
        limits.unknown = "sacctmgr shows nothing of yours, so your account's limits are unknown."
    by_partition = {row.get("Partition"): row for row in rows if row["Account"] == account.lower()}
    own = by_partition.get(name) or by_partition.get("", {})
    only_qos = own.get("QOS", "") if "," not in own.get("QOS", "") else ""
    qos = qos.lower() or own.get("DefaultQOS") or only_qos or "normal"
    shared_qos = partition.get("QoS", "N/A")
    known = show("qos", _QOS_FIELDS + _GROUP_FIELDS, f"name={qos},{shared_qos}")
    by_name = {row["Name"]: row for row in known}
    flags = by_name.get(qos, {}).get("Flags", "")

    # Of each limit, the first that is set in this order counts (Slurm's resource_limits.html).
    levels = [
        (by_name.get(shared_qos, {}), f"the QOS {shared_qos}", f"--partition={name}"),
        (by_name.get(qos, {}), f"the QOS {qos}", f"--qos={qos}"),
    ]
    if "OverPartQOS" in flags:
        levels.reverse()
    levels.append((own, f"the account {account}", f"--account={account}"))
    seen = set()
    for row, source, counted in levels:
        for field, key, value in _limits_in(row):
            if (field, key) in seen:
                continue
            seen.add((field, key))
            if field == "MinTRES":
                limits.least[key] = Limit(value, source)
            elif key != "jobs":
                limits.cap(key, value, source)
            elif not limits.jobs or value < limits.jobs.value:
                limits.jobs, limits.counted = Limit(value, source), counted
    return flags


def _limits_in(row: SlurmFields) -> list[tuple[str, str, int]]:
    """Each as its field, the key of [resources] or "jobs", and its value."""
    found: list[tuple[str, str, int | None]] = []
    for field, text in row.items():
        if field == "MaxWall":
            found.append((field, "time", minutes(text)))
        elif "Submit" in field and text.isdecimal():
            found.append((field.removesuffix("PerUser"), "jobs", int(text)))
        elif "TRES" in field:
            for name, size in re.findall(r"(?:^|,)(cpu|mem|gres/gpu)=([\d.]+[KMGTP]?)", text):
                found.append((field, _TRES[name], megabytes(size)))  # a bare count stays as it is
    return [(field, key, value) for field, key, value in found if value is not None]

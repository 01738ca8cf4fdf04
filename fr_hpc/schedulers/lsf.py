"""IBM LSF, and its open descendants OpenLava and volclava, whose dialect is "openlava"."""

import dataclasses
import json
import math
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers import lsf_rules
from fr_hpc.schedulers.base import BatchJob, JobStatus, Queue, State
from fr_hpc.schedulers.cluster import Cluster, CommandOutput
from fr_hpc.schedulers.limits import Limits
from fr_hpc.schedulers.resources import Resources

# Any other state counts as running, never as finished: under UNKWN the host may come back.
_STATES = {
    **dict.fromkeys(("PEND", "WAIT"), State.PENDING),
    **dict.fromkeys(("PSUSP", "USUSP", "SSUSP"), State.SUSPENDED),
    **dict.fromkeys(("DONE", "PDONE"), State.DONE),
    **dict.fromkeys(("EXIT", "PERR", "ZOMBI"), State.FAILED),
}
_MB_IN = {"KB": 1 / 1024, "MB": 1, "GB": 1024, "TB": 1024**2}
# volclava says "Operation is in progress" of a live array, and kills it.
_ENDED_OR_ENDING = re.compile(
    r"Job <(\d+).*(?:is being (?:terminated|signaled)|already finished|No matching job|not found"
    r"|Operation is in progress)"
)


class Lsf(Cluster):
    submit_program = "bsub"
    accepted = re.compile(r"Job <(\d+)> is submitted")
    refused = re.compile(r"Job not submitted|illegal option")
    advice = lsf_rules.ADVICE
    element_form = "{}[{}]"
    job_id_variable = "LSB_JOBID"
    # LSF keeps settings under LSB_ too, so only the job's own are named.
    job_variables = re.compile(
        r"LSB_(JOB|BATCH_JID|HOSTS|MCPU_HOSTS|DJOB_|QUEUE|OUTPUTFILE|ERRORFILE|RESTART|AFFINITY_)"
        r"|LS_(JOBPID|SUBCWD)"
    )

    @classmethod
    def detect(cls) -> int:
        return 1 if shutil.which("bsub") else 0

    @property
    def is_ibm(self) -> bool:
        if self.site.lsf_dialect:
            return self.site.lsf_dialect == "ibm"
        return not re.search(r"(?i)openlava|volclava", self.ask("lsid"))

    @property
    def template(self) -> str:  # type: ignore[override]
        return "lsf.bsub" if self.is_ibm else "openlava.bsub"

    @property
    def directives(self) -> lsf_rules.LsfDirectives:
        return (lsf_rules.LsfDirectives if self.is_ibm else lsf_rules.OpenLavaDirectives)(self.site)

    def _parameter(self, name: str) -> str:
        table = self.ask("bparams", "-a" if self.is_ibm else "-l")
        return "".join(re.findall(rf"(?m)^\s*{name} *= *(.*?) *$", table)[:1])

    def _is_per_task(self, resource: str) -> bool:
        """Whether what a job reserves of it is multiplied by the job's slots."""
        resources = _configuration("lsbatch/*/configdir/lsb.resources")
        if method := re.search(rf"(?m)^\s*{resource}\s+PER_(TASK|SLOT|HOST|JOB)", resources):
            return method[1] in ("TASK", "SLOT")
        return self._parameter("RESOURCE_RESERVE_PER_(?:TASK|SLOT)").upper().startswith("Y")

    def _site_keys(self) -> dict[str, str]:
        """The profile's keys for LSF, as it sets them or else as the cluster does."""
        site, conf = self.site, _configuration("lsf.conf")
        unit = re.search(r'(?m)^\s*LSF_UNIT_FOR_LIMITS\s*=\s*"?([KMGT])', conf)
        return {
            "lsf_dialect": "ibm" if self.is_ibm else "openlava",
            "memory_unit": site.memory_unit or (f"{unit[1]}B" if unit else "MB"),
            "memory_scope": site.memory_scope or ("task" if self._is_per_task("mem") else "host"),
        }

    def survey(self) -> tuple[list[Queue], dict[str, str]]:
        defaults = self._parameter("DEFAULT_QUEUE").split()
        models = set(lsf_rules.gpu_models(self.ask)) if self.is_ibm else set()
        # LSF doesn't list GPUs by queue, so the name has to tell. OpenLava can't ask for one.
        return [
            Queue(name, name in defaults, self.is_ibm and "gpu" in name.lower(), models)
            for name in re.findall(r"(?m)^(\w[\w.-]*)\s+\d+\s+Open:", self.ask("bqueues", "-w"))
        ], self._site_keys()

    def limits(self, light: bool) -> Limits:
        given = [option.value for option in self.directives.of(light) if option.name == "-q"]
        usual = os.getenv("LSB_DEFAULTQUEUE") or self._parameter("DEFAULT_QUEUE")
        return lsf_rules.read_limits(self.ask, [self.site.queue_for(light) or usual, *given][-1])

    @property
    def max_array(self) -> int:
        size = self._parameter("MAX_JOB_ARRAY_SIZE")
        sizes = (self.site.max_array, int(size) if size.isdecimal() else None)
        return min(filter(None, sizes), default=super().max_array)

    def _gpu_model(self) -> str | None:
        gpu_type = self.site.gpu_type if self.is_ibm else None
        return gpu_type and lsf_rules.gpu_model(gpu_type, lsf_rules.gpu_models(self.ask))

    def fit(self, resources: Resources, light: bool) -> tuple[Resources, list[str]]:
        request, remarks = super().fit(resources, light)
        if request.gpus and (model := self._gpu_model()) and model != self.site.gpu_type:
            remarks.append(f"The GPU type {self.site.gpu_type} is LSF's model {model}.")
        if self.site.group and not self.is_ibm:
            remarks.append("This LSF has no -G option, so the site profile's `group` is left out.")
        return request, remarks

    def environment(self) -> dict[str, str]:
        # Without a bound, LSF's commands wait for ever for a daemon that is away.
        return {"LSB_NTRIES": "3"} | super().environment()

    def check(self, resources: Resources) -> None:
        super().check(resources)
        if resources.gpus and not self.is_ibm and not self.site.directives:
            raise SettingsError(
                "OpenLava has no -gpu option. Put your site's way of asking for GPUs under "
                "`directives` in the site profile."
            )

    def render(self, job: BatchJob, **values: Any) -> str:
        # LSF's report goes beside the live log. A directive can't quote a path, so where the path
        # has odd characters the report is thrown away.
        stem = str(job.log_stem.absolute())
        is_plain = re.fullmatch(r"[\w./+@=,-]+", stem, re.ASCII)
        output = f"{stem}-%I.report" if job.array else f"{stem}.report"
        request, keys = self.fit(job.resources, job.light)[0], self._site_keys()
        is_per_task, unit_mb = keys["memory_scope"] == "task", _MB_IN[keys["memory_unit"]]
        reserved_mb = math.ceil(request.memory_mb / (request.cpu_count if is_per_task else 1))
        gpu_type = self._gpu_model() if request.gpus else None
        return super().render(
            job,
            site=msgspec.structs.replace(self.site, gpu_type=gpu_type, **keys),
            output=output if is_plain else os.devnull,
            reserved_mb=reserved_mb,
            memory_reserved=math.ceil(reserved_mb / unit_mb),
            memory_whole=math.ceil(request.memory_mb / unit_mb),
            gpus_count_per_task=is_per_task or self._is_per_task("ngpus_physical"),
            **values,
        )

    def send(self, job: BatchJob, script: Path, after: list[str]) -> CommandOutput:
        wait = ["-w", " && ".join(f"ended({job_id})" for job_id in after)] if after else []
        # Only on stdin does every site read the #BSUB lines.
        reply = self.call("bsub", *wait, stdin=script.read_bytes(), cwd=job.folder)
        if after and self.refused.search(reply.text) and not self.accepted.search(reply.text):
            # LSF refuses a dependency on a job that it has forgotten.
            known = sorted({status.job_id for status in self.query(after)})
            if len(known) < len(after):
                return self.send(job, script, known)
        return reply

    def find(self, name: str) -> str | None:
        reply, records = self._bjobs()
        if reply.status != 0 and not records and not re.search(r"No .*job found", reply.text):
            # On volclava an empty queue can look just like an outage. A question about any one
            # job tells them apart, as only a living daemon accounts for it.
            self._records(["1"])
            reply, records = self._bjobs()
            if not records and (reply.stderr or "RECORDS" not in reply.stdout):
                raise reply.failure("bjobs failed.")
        ours = [row for row in records if str(row.get("JOB_NAME")).partition("[")[0] == name]
        return max((_status(row).job_id for row in ours), key=int, default=None)

    def statuses(self, job_ids: list[str]) -> list[JobStatus]:
        statuses = [_status(record) for record in self._records(job_ids)]
        reasons: dict[str, str] = {}
        if not self.is_ibm and any(status.state is State.PENDING for status in statuses):
            # OpenLava gives reasons only in this table, each on the line below its job's row.
            table = self.call("bjobs", "-p", "-w", *job_ids).stdout
            reasons = dict(re.findall(r"(?m)^(\d+)\s.*\n +(.*?);?$", table))
        return [self._explained(status, reasons.get(status.job_id, "")) for status in statuses]

    def _explained(self, status: JobStatus, reason: str) -> JobStatus:
        if status.state is not State.PENDING:
            return status
        reason = status.reason or reason
        cure = self.advise(reason)
        reason = f"{reason} ({cure})" if cure else reason
        if is_stuck := "never satisfied" in reason:
            reason = f"it can never start: {reason}"
        return dataclasses.replace(status, reason=reason, is_stuck=is_stuck)

    def _records(self, job_ids: list[str]) -> list[dict[str, Any]]:
        reply, records = self._bjobs(*job_ids)
        found = [record for record in records if record.get("STAT")]
        # The exit status may be 255 beside good rows, and an outage may print an empty list.
        # So a reply is believed only if it accounts for every job.
        forgotten = re.findall(r"Job <(\d+)> is not found", f"{reply.text} {records}")
        if set(job_ids) - {_status(record).job_id for record in found} - set(forgotten):
            raise reply.failure("bjobs failed, so the state of the jobs is unknown.")
        return found

    def _bjobs(self, *job_ids: str) -> tuple[CommandOutput, list[dict[str, Any]]]:
        fields = "jobid stat job_name"
        if self.is_ibm:
            fields += " exec_host pend_reason exit_reason exit_code"
        reply = self.call("bjobs", "-a", "-json", "-o", fields, *job_ids)
        # Lines such as "LSF is processing your request" may come before the JSON.
        for brace in re.finditer(r'\{\s*"', reply.stdout):
            try:
                table, _ = json.JSONDecoder(strict=False).raw_decode(reply.stdout, brace.start())
            except ValueError:
                continue
            if "RECORDS" in table:
                return reply, table["RECORDS"]
        return reply, []

    def kill(self, targets: list[str]) -> None:
        reply = self.call("bkill", *targets)
        # One job that has ended already is enough for status 255.
        answered = set(_ENDED_OR_ENDING.findall(reply.text))
        if reply.status != 0 and {target.partition("[")[0] for target in targets} - answered:
            raise reply.failure("bkill failed, so the jobs may still be there.")


def _configuration(pattern: str) -> str:
    """The text of LSF's configuration files of that name, where users may read them."""
    with suppress(OSError):
        files = Path(os.getenv("LSF_ENVDIR", "/etc")).glob(pattern)
        return "\n".join(file.read_text(errors="replace") for file in files)
    return ""


def _status(record: dict[str, Any]) -> JobStatus:
    def field(name: str) -> str:
        value = str(record.get(name, "")).strip()
        return "" if value == "-" else value

    # Elements share an id; the index ends the name, and at some sites the id too.
    index = re.search(r"\[(\d+)\]$", field("JOB_NAME")) or re.search(r"\[(\d+)\]", field("JOBID"))
    state = _STATES.get(field("STAT"), State.RUNNING)
    reason = ""
    if state is State.PENDING:
        reason = field("PEND_REASON").rstrip(";")
    elif state is State.FAILED:
        reason = field("EXIT_REASON") or (field("EXIT_CODE") and f"exit {field('EXIT_CODE')}")
        if re.match(r"TERM_(FORCE_)?(OWNER|ADMIN)", reason):
            state = State.CANCELLED
    elif field("STAT") == "UNKWN":
        reason = "LSF has lost touch with its node (UNKWN)"
    node = field("EXEC_HOST").partition(":")[0].rpartition("*")[2]  # "4*node7" is four slots
    return JobStatus(
        field("JOBID").partition("[")[0], int(index[1]) if index else None, state, reason, node
    )

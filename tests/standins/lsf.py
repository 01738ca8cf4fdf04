"""A stand-in for LSF's commands that really runs its jobs: `lsf.py FOLDER bsub|bjobs|... ARGS`.

FOLDER holds the jobs, `config.json` and the faults to inject; tests/support/clusters.py sets it up.
Options and replies follow IBM's manual for LSF 10.1, or with `"openlava": true` what volclava 2.2
was seen to do. Whatever LSF refuses is refused, and so is whatever this stand-in doesn't know.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

if __package__:
    from .lsf_site import RUN_LIMITS_MIN
else:
    from lsf_site import RUN_LIMITS_MIN

FLAGS = {"-r", "-rn", "-ti", "-x", "-hl"}
VALUES = {
    "-J": r"([\w.-]+)(?:\[(\d+)(?:-(\d+))?\](?:%([1-9]\d*))?)?",
    "-n": r"[1-9]\d*",
    "-W": r"(\d+:)?\d+",
    "-wt": r"(\d+:)?\d+",
    "-wa": r"URG|USR1|USR2|INT|TERM",
    "-M": r"\d+(KB|MB|GB|TB)?",
    "-R": r"((span\[hosts=1\]|rusage\[\w+=\d+([KMGT]B)?(:\w+=\d+)*\]|select\[[^]]+\]) ?)+",
    "-gpu": r"num=\d+(/host)?"
    r"(:(mode=(shared|exclusive_process)|j_exclusive=(yes|no)|gmodel=[\w-]+))*",
    "-w": r"ended\(\d+\)( && ended\(\d+\))*",
    **dict.fromkeys(("-q", "-P", "-G", "-sla", "-o"), r"\S+"),
}
NOT_IN_OPENLAVA = {"-gpu", "-rn", "-ti", "-wa", "-wt", "-sla", "-hl", "-G"}
BASIC_FIELDS = {"jobid", "stat", "job_name"}
FIELDS = BASIC_FIELDS | {"jobindex", "exec_host", "pend_reason", "exit_reason", "exit_code"}
ENDED = ("DONE", "EXIT")


class Refusal(Exception):
    pass


def minutes(text):
    hours, _, rest = text.rpartition(":")
    return 60 * int(hours or 0) + int(rest)


def save(path, value):
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(json.dumps(value))
    draft.replace(path)


def load_elements(folder, job_id):
    """A job's elements by index; None if there never was such a job."""
    try:
        return json.loads((folder / "jobs" / job_id / "elements.json").read_text())
    except FileNotFoundError:
        return None


class Commands:
    def __init__(self, folder, program):
        self.folder = folder
        self.config = json.loads((folder / "config.json").read_text())
        self.openlava = self.config["openlava"]
        self.fault = None
        for path in sorted((folder / "faults").glob(f"{program}.*")):
            try:
                path.unlink()
            except FileNotFoundError:
                continue
            self.fault = path.suffix[1:]
            break

    def known(self, job_id):
        elements = load_elements(self.folder, job_id)
        if elements and all(element["stat"] in ENDED for element in elements.values()):
            ended_at = max(element["ended_at"] for element in elements.values())
            if time.time() - ended_at >= self.config["clean_period_s"]:
                return None
        return elements

    def options(self, script, arguments):
        words = [
            word
            for line in script.splitlines()
            if line.startswith("#BSUB")  # even below a command
            for word in shlex.split(line.removeprefix("#BSUB"))
        ]
        words += arguments
        options = {}
        while words:
            option = words.pop(0)
            if option not in FLAGS | set(VALUES) or (self.openlava and option in NOT_IN_OPENLAVA):
                sys.stderr.write(f"bsub: illegal option -- {option[1:]}\nUsage: bsub [-h] [-V]\n")
                sys.exit(255)
            value = "" if option in FLAGS or not words else words.pop(0)
            if not re.fullmatch(VALUES.get(option, ""), value):
                raise Refusal(f"{value}: Bad argument for option {option}")
            if self.openlava and (
                (option == "-R" and ("-R" in options or re.search(r"\dM?[KMGT]B", value)))
                or (option == "-M" and not value.isdigit())
            ):
                raise Refusal(f"{value}: Bad resource requirement syntax")
            if option == "-R" and option in options:
                value = f"{options[option]} {value}"
                if value.count("span[") > 1 or len(re.findall(r"\bmem=", value)) > 1:
                    raise Refusal(f"{value}: Bad resource requirement syntax")
            if option not in ("-W", "-n") or option not in options:  # of those, the first wins
                options[option] = value
        return options

    def indices(self, options):
        _, first, last, _ = re.fullmatch(VALUES["-J"], options.setdefault("-J", "job")).groups()
        if first is None:
            return [0]
        last = last or first
        if int(first) < 1 or int(last) > self.config["max_array"]:
            if self.openlava:
                return [0]
            raise Refusal("Job array index too large" if int(first) else "Bad job name")
        return range(int(first), int(last) + 1)

    def bsub(self, arguments):
        script = sys.stdin.read()
        if self.fault == "chatter":
            print("Job is submitted to <cpp> project.\nYou have used 4711 of <9000> hours.")
        try:
            options = self.options(script, arguments)
            indices = self.indices(options)
            after = re.findall(r"\d+", options.get("-w", ""))
            if not script.strip():
                raise Refusal("No command is specified")
            if self.fault == "refuse":
                raise Refusal("Request aborted by esub")
            if "LSB_JOBID" in os.environ:
                raise Refusal("A parent job's LSB_JOBID would leak into this job")
            if options.get("-q", "normal") not in self.config["queues"]:
                raise Refusal(f"{options['-q']}: No such queue")
            if options.get("-q") == "gpu" and "-gpu" not in options:
                raise Refusal("Jobs in queue gpu must ask for a GPU")
            if minutes(options.get("-W", "0")) > RUN_LIMITS_MIN.get(options.get("-q"), 10**6):
                raise Refusal("RUNLIMIT: Cannot exceed queue's hard limit(s)")
            if self.config["demands_select"] and "select[mem>" not in options.get("-R", ""):
                raise Refusal("Give select[mem>N] beside rusage. Request aborted by esub")
            if ("-wa" in options) != ("-wt" in options):
                raise Refusal("Warning time and warning action must be given together")
            if not all(map(self.known, after)):
                why = "Dependency condition invalid or never satisfied"
                raise Refusal(f"{after[0]}: {'No matching job found' if self.openlava else why}")
        except Refusal as refusal:
            print(f"{refusal}. Job not submitted.", file=sys.stderr)
            return 0 if self.fault == "refuse" else 255  # a site's hook has been seen to give 0
        job_id = self.queue(script, options, indices, after)
        if self.fault == "lose_reply":
            print("Failed in an LSF library call: Communication time out", file=sys.stderr)
            return 255
        if self.fault == "hang":
            time.sleep(3600)
        queue = f"queue <{options['-q']}>" if "-q" in options else "default queue <normal>"
        print(f"Job <{job_id}> is submitted to {queue}.")
        return 0

    def queue(self, script, options, indices, after):
        number = 101
        while True:
            job = self.folder / "jobs" / str(number)
            try:
                job.mkdir()
                break
            except FileExistsError:
                number += 1
        name = options["-J"].partition("[")[0]
        (job / "script").write_text(script)
        (job / "script").chmod(0o700)
        (job / "requests").mkdir()
        save(job / "job.json", {"options": options, "after": after})
        elements = {
            index: {"stat": "PEND", "job_name": f"{name}[{index}]" if index else name}
            for index in indices
        }
        save(job / "elements.json", elements)
        with (job / "daemon.log").open("w") as log:
            subprocess.run(
                [sys.executable, Path(__file__).with_name("lsf_daemon.py"), job],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                check=True,
            )
        return job.name

    def pending(self, job_ids):
        print("JOBID   USER    STAT  QUEUE       FROM_HOST      JOB_NAME           SUBMIT_TIME")
        for job_id in job_ids:
            for element in (self.known(job_id) or {}).values():
                if element["stat"] == "PEND":
                    name = element["job_name"][-18:-2]
                    print(f"{job_id:7} user1   PEND  normal      node1          *{name} Dec 25")
                    print(f" {element.get('pend_reason') or 'New job is waiting for scheduling;'}")
        return 0

    def bjobs(self, arguments):
        if arguments[:2] == ["-p", "-w"]:
            return self.pending(arguments[2:])
        if arguments[:3] != ["-a", "-json", "-o"]:
            print("Usage: bjobs -a -json -o FIELDS [ID...]", file=sys.stderr)
            return 255
        fields, asked = arguments[3].split(), arguments[4:]
        if unknown := set(fields) - (BASIC_FIELDS if self.openlava else FIELDS):
            field = unknown.pop().upper()
            print(f"<{field}> in the format string is not a valid field name.", file=sys.stderr)
            return 99
        if self.fault == "hang":
            print("LSF is down. Please wait...", file=sys.stderr, flush=True)
            time.sleep(3600)
        if self.fault == "chatter":
            print("LSF is processing your request. Please wait...")
        records = []
        for job_id in asked or sorted(job.name for job in self.folder.glob("jobs/*")):
            elements = self.known(job_id)
            if asked and not elements:
                records.append({"JOBID": job_id, "ERROR": f"Job <{job_id}> is not found"})
            for index, element in (elements or {}).items():
                values = element | {"jobid": job_id, "jobindex": index}
                records.append({field.upper(): values.get(field, "") for field in fields})
        if self.fault == "down":
            print("batch system daemon not responding ... still trying", file=sys.stderr)
            records = []
        elif self.fault == "mute":
            records = []
        elif not records and not self.openlava:
            print("No job found", file=sys.stderr)
        print(json.dumps({"COMMAND": "bjobs", "JOBS": len(records), "RECORDS": records}, indent=2))
        good = ["ERROR" not in record for record in records]
        return 0 if good and (any if self.openlava else all)(good) else 255

    def request(self, action, targets):
        if self.fault == "down":
            print("LSF is down. Please wait...", file=sys.stderr)
            return 255
        status = 0
        for target in targets or ["0"]:
            match = re.fullmatch(r"([1-9]\d*)(?:\[(\d+)\])?", target)
            assert match, f"{target!r} is no job id; to bkill, 0 or none would mean other jobs"
            elements = self.known(match[1]) or {}
            chosen = [index for index in elements if match[2] in (None, index)]
            alive = [index for index in chosen if elements[index]["stat"] not in ENDED]
            for index in alive:
                requests = self.folder / "jobs" / match[1] / "requests"
                (requests / f"{time.time_ns()}.{index}.{action}").touch()
            is_whole_array = not match[2] and "0" not in elements
            if alive and self.openlava and action == "terminated" and is_whole_array:
                print(f"Job <{target}>: Operation is in progress", file=sys.stderr)
                status = 255
            elif alive:
                print(f"Job <{target}> is being {action}")
            else:
                why = "Job has already finished" if chosen else "No matching job found"
                print(f"Job <{target}>: {why}", file=sys.stderr)
                status = 255
        return status


ACTIONS = {"bkill": "terminated", "brequeue": "requeued", "bstop": "stopped", "bresume": "resumed"}
PROGRAMS = ("bsub", "bjobs", *ACTIONS)


def main(folder, program, *arguments):
    commands = Commands(Path(folder), program)
    if program in ACTIONS:
        return commands.request(ACTIONS[program], arguments)
    return getattr(commands, program)(list(arguments))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

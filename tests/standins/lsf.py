"""A stand-in for LSF's commands that really runs its jobs: `lsf.py FOLDER bsub|bjobs|... ARGS`.

FOLDER holds the jobs, `config.json` and the faults to inject; tests/clusters.py sets it up.
Options and replies follow IBM's manual for LSF 10.1, or with `"openlava": true` the narrower
descendants. Whatever LSF refuses is refused, and so is whatever this stand-in doesn't know.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

FLAGS = {"-r", "-rn", "-ti", "-x"}
VALUES = {
    "-J": r"([\w.-]+)(?:\[(\d+)-(\d+)\](?:%([1-9]\d*))?)?",
    "-n": r"[1-9]\d*",
    "-W": r"(\d+:)?\d+",
    "-wt": r"(\d+:)?\d+",
    "-wa": r"URG|USR1|USR2|INT|TERM",
    "-M": r"\d+(KB|MB|GB|TB)?",
    "-R": r"((span\[hosts=1\]|rusage\[\w+=\d+(/host|/task)?(:\w+=\d+)*\]|select\[[^]]+\]) ?)+",
    "-gpu": r"num=\d+(:(mode=(shared|exclusive_process)|j_exclusive=(yes|no)|gmodel=[\w-]+))*",
    "-w": r"ended\(\d+\)( && ended\(\d+\))*",
    **dict.fromkeys(("-q", "-P", "-G", "-sla", "-o"), r"\S+"),
}
NOT_IN_OPENLAVA = {"-gpu", "-rn", "-ti", "-wa", "-wt", "-sla"}
BASIC_FIELDS = {"jobid", "stat", "job_name"}
FIELDS = BASIC_FIELDS | {"jobindex", "exec_host", "pend_reason", "exit_reason", "exit_code"}
ENDED = ("DONE", "EXIT")


class Refusal(Exception):
    pass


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
        words += arguments  # the command line beats the script
        options = {}
        while words:
            option = words.pop(0)
            if option not in FLAGS | set(VALUES) or (self.openlava and option in NOT_IN_OPENLAVA):
                raise Refusal(f"{option}: Illegal option")
            value = "" if option in FLAGS or not words else words.pop(0)
            if not re.fullmatch(VALUES.get(option, ""), value):
                raise Refusal(f"{value}: Bad argument for option {option}")
            if self.openlava and (
                (option == "-R" and ("-R" in options or "/" in value))
                or (option == "-M" and not value.isdigit())
            ):
                raise Refusal(f"{value}: Bad resource requirement syntax")
            options[option] = value
        return options

    def indices(self, options):
        _, first, last, _ = re.fullmatch(VALUES["-J"], options.setdefault("-J", "job")).groups()
        if first is None:
            return [0]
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
            if ("-wa" in options) != ("-wt" in options):
                raise Refusal("Warning time and warning action must be given together")
            if not all(map(self.known, after)):
                raise Refusal(f"{options['-w']}: Dependency condition invalid or never satisfied")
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

    def bjobs(self, arguments):
        if arguments[:3] != ["-a", "-json", "-o"]:
            print("Usage: bjobs -a -json -o FIELDS [ID...]", file=sys.stderr)
            return 255
        fields, asked = arguments[3].split(), arguments[4:]
        if unknown := set(fields) - (BASIC_FIELDS if self.openlava else FIELDS):
            print(f"<{unknown.pop()}> is not a valid field name.", file=sys.stderr)
            return 255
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
        elif not records:
            print("No job found", file=sys.stderr)
        print(json.dumps({"COMMAND": "bjobs", "JOBS": len(records), "RECORDS": records}, indent=2))
        return 0 if records and not any("ERROR" in record for record in records) else 255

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
            if alive:
                print(f"Job <{target}> is being {action}")
            else:
                why = "Job has already finished" if chosen else "No matching job found"
                print(f"Job <{target}>: {why}", file=sys.stderr)
                status = 255
        return status


ACTIONS = {"bkill": "terminated", "brequeue": "requeued", "bstop": "stopped", "bresume": "resumed"}
PROGRAMS = ("bsub", "bjobs", "bparams", "bqueues", "lsid", *ACTIONS)


def main(folder, program, *arguments):
    commands = Commands(Path(folder), program)
    if program == "bparams":
        print(f"\tDEFAULT_QUEUE = normal\n\tMAX_JOB_ARRAY_SIZE = {commands.config['max_array']}")
        return 0
    if program == "lsid":
        print("volclava 2.2" if commands.openlava else "IBM Spectrum LSF Standard 10.1.0.14")
        return 0
    if program == "bqueues":
        print("QUEUE_NAME      PRIO STATUS          MAX JL/U JL/P JL/H NJOBS  PEND   RUN  SUSP")
        for queue in commands.config["queues"]:
            print(f"{queue:15}  30  Open:Active       -    -    -    -     0     0     0     0")
        return 0
    if program in ACTIONS:
        return commands.request(ACTIONS[program], arguments)
    return getattr(commands, program)(list(arguments))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""The stand-in LSF's daemon for one job: dependencies, throttle, limits and signals."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
from lsf import ENDED, load_elements, minutes, save
from lsf_site import gpus_of, lasting_hindrance

TERMINATE_INTERVAL_S = 3


class Element:
    def __init__(self, job, index, shown):
        self.job, self.index, self.shown = job, index, shown
        self.process = None
        self.signals = []  # (when, signal, exit reason)
        self.family = set()
        self.requeue = False

    def start(self):
        options, minute_s = self.job.options, self.job.config["minute_s"]
        variables = {
            "LSB_JOBID": self.job.folder.name,
            "LSB_JOBINDEX": self.index,
            "LSB_JOBNAME": self.shown["job_name"],
            "LSB_DJOB_NUMPROC": options.get("-n", "1"),
        }
        if gpus := gpus_of(options, self.job.config):
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(1, gpus + 1)))
        with (self.job.folder / f"{self.index}.out").open("w") as spool:
            self.process = subprocess.Popen(
                [self.job.folder / "script"],
                env=os.environ | variables,
                stdout=spool,
                stderr=spool,
                start_new_session=True,
            )
        self.family, self.signals = {psutil.Process(self.process.pid)}, []
        if "-W" in options:
            limit = time.monotonic() + minutes(options["-W"]) * minute_s
            reason = "TERM_RUNLIMIT: job killed after reaching LSF run time limit"
            self.signals += [(limit, "USR2", reason), (limit + 10 * minute_s, "KILL", reason)]
            if "-wa" in options:
                self.signals.append(
                    (limit - minutes(options["-wt"]) * minute_s, options["-wa"], "")
                )
        self.shown.update(stat="RUN", exec_host=f"{options.get('-n', 1)}*node1", exit_reason="")

    def send(self, name):
        """LSF signals every process of a job, those in sessions of their own too."""
        for member in list(self.family):
            with contextlib.suppress(psutil.Error):
                self.family.update(member.children(recursive=True))
        for member in self.family:
            with contextlib.suppress(psutil.Error):
                member.send_signal(signal.Signals[f"SIG{name}"])

    def obey(self, action):
        if self.shown["stat"] in ENDED:
            return
        if action in ("stopped", "resumed"):
            if self.process:
                self.send("STOP" if action == "stopped" else "CONT")
            states = ("USUSP", "RUN") if self.process else ("PSUSP", "PEND")
            self.shown["stat"] = states[action == "resumed"]
            return
        self.requeue = action == "requeued"
        reason = "TERM_OWNER: job killed by owner"
        if self.process:
            self.send("CONT")
            for step, name in enumerate(("INT", "TERM", "KILL")):
                self.signals.append((time.monotonic() + step * TERMINATE_INTERVAL_S, name, reason))
        elif not self.requeue:
            self.shown.update(stat="EXIT", exit_reason=reason, ended_at=time.time())

    def watch(self):
        for due in sorted(due for due in self.signals if due[0] <= time.monotonic()):
            self.signals.remove(due)
            self.shown["exit_reason"] = due[2]
            self.send(due[1])
        if (status := self.process.poll()) is None:
            return
        self.send("KILL")
        self.process = None
        # As in LSF, the -o file is filled only now, and a path that can't be reached loses it.
        path = self.job.options.get("-o", os.devnull)
        path = path.replace("%J", self.job.folder.name).replace("%I", self.index)
        with contextlib.suppress(OSError), Path(path).open("a") as report:
            report.write(f"Sender: LSF System\nSubject: Job {self.job.folder.name}\n")
            report.write((self.job.folder / f"{self.index}.out").read_text())
        if self.requeue:
            self.requeue = False
            self.shown.update(stat="PEND", exec_host="")
        else:
            self.shown.update(
                stat="EXIT" if status or self.shown["exit_reason"] else "DONE",
                exit_code=str(128 - status if status < 0 else status or ""),
                ended_at=time.time(),
            )


class Job:
    def __init__(self, folder):
        self.folder, self.cluster = folder, folder.parent.parent
        self.config = json.loads((self.cluster / "config.json").read_text())
        submitted = json.loads((folder / "job.json").read_text())
        self.options, self.after = submitted["options"], submitted["after"]
        self.throttle = int(self.options["-J"].partition("%")[2] or 10**6)
        self.shown = load_elements(self.cluster, folder.name)
        self.elements = {index: Element(self, index, self.shown[index]) for index in self.shown}

    def hindrance(self):
        if reason := lasting_hindrance(self.options, self.config):
            return reason
        # volclava marks a new plain job as ready, whatever it depends on.
        for job_id in [] if self.config["openlava"] and "0" in self.shown else self.after:
            if not all(e["stat"] in ENDED for e in load_elements(self.cluster, job_id).values()):
                return "Job dependency condition not satisfied;"
        if sum(bool(element.process) for element in self.elements.values()) >= self.throttle:
            return "The job array has reached its running element limit;"
        return ""

    def run(self):
        while any(shown["stat"] not in ENDED for shown in self.shown.values()):
            before = json.dumps(self.shown)
            for request in sorted((self.folder / "requests").iterdir()):
                _, index, action = request.name.split(".")
                self.elements[index].obey(action)
                request.unlink()
            for element in self.elements.values():
                if element.process:
                    element.watch()
                elif element.shown["stat"] == "PEND":
                    element.shown["pend_reason"] = self.hindrance()
                    if not element.shown["pend_reason"]:
                        element.start()
            if json.dumps(self.shown) != before:
                save(self.folder / "elements.json", self.shown)
            time.sleep(0.1)


if __name__ == "__main__" and os.fork() == 0:
    Job(Path(sys.argv[1])).run()

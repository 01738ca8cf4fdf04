"""Throw-away clusters: a real Slurm on loopback, and a stand-in for LSF.

The fixtures set the environment, so a test's subprocesses submit to them. Benchmarks use the
classes directly: `with SlurmCluster() as slurm: os.environ.update(slurm.environment)`.
"""

import contextlib
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.standins import lsf as lsf_standin
from tests.support import wait_until

_ADMIN_PATH = f"{os.environ['PATH']}:/usr/sbin"
_SLURM_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "setpriv", "unshare")
_SLURM_CONF = """\
ClusterName=frhpc
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
# cred_expire is also how long a requeued job waits.
AuthInfo=socket={folder}/munge.sock,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
# The nodes claim more than this machine has.
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=500
GresTypes=gpu
ReturnToService=2
MaxArraySize={max_array_size}
KillWait=10
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
{nodes}
PartitionName=gpu Nodes=ALL Default=YES MaxTime=1-00:00:00 State=UP
PartitionName=short Nodes=ALL MaxTime=60 State=UP
"""


def _host_is_loopback():
    with contextlib.suppress(OSError):
        return set(socket.gethostbyname_ex(socket.gethostname())[2]) == {"127.0.0.1"}
    return False


def _free_ports(count):
    with contextlib.ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def why_no_slurm():
    """Why a Slurm can't be started here, or None if it can."""
    if missing := [name for name in _SLURM_PROGRAMS if not shutil.which(name, path=_ADMIN_PATH)]:
        return f"needs {', '.join(missing)} (Debian: slurmctld slurmd slurm-client munge)"
    if os.geteuid() != 0:
        return "Slurm's daemons need root"
    if not _host_is_loopback() and subprocess.run(["unshare", "--uts", "true"]).returncode:
        return "the host name doesn't resolve to 127.0.0.1, and no UTS namespace can be made"
    return None


class SlurmCluster:
    """Two nodes, each with 16 CPUs, 64 GB and four stand-in GPUs. It has no accounting."""

    name = "slurm"

    def __init__(self, max_array_size=1001):
        self.max_array_size = max_array_size
        # Slurm listens wherever the host name resolves, so the daemons may need another name.
        self.renamed = not _host_is_loopback()

    def __enter__(self):
        with contextlib.ExitStack() as self._stack:
            # Not pytest's folder: a socket's path must be short.
            self.folder = Path(tempfile.mkdtemp(prefix="frhpc-slurm-", dir="/tmp"))
            self._stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self.environment = {"SLURM_CONF": str(self.folder / "slurm.conf")}
            self._configure()
            self._start_daemons()
            self._stack.callback(self.clear)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _configure(self):
        folder = self.folder
        folder.chmod(0o755)
        host = "localhost" if self.renamed else socket.gethostname().partition(".")[0]
        port, *node_ports = _free_ports(3)
        nodes = "\n".join(
            f"NodeName=n{number} NodeHostname={host} NodeAddr=127.0.0.1 Port={node_port} "
            "CPUs=16 RealMemory=64000 Gres=gpu:h100:4"
            for number, node_port in enumerate(node_ports, 1)
        )
        (folder / "slurm.conf").write_text(
            _SLURM_CONF.format(
                host=host, port=port, folder=folder, nodes=nodes, max_array_size=self.max_array_size
            )
        )
        for node in ("n1", "n2"):
            (folder / f"spool-{node}").mkdir()
        for number in range(4):
            (folder / f"gpu{number}").symlink_to(os.devnull)
        (folder / "gres.conf").write_text(f"Name=gpu Type=h100 File={folder}/gpu[0-3]\n")
        # Slurm 22.05 won't choose for itself where both versions of cgroups are mounted.
        hybrid = Path("/sys/fs/cgroup/freezer").is_dir()
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n" if hybrid else "")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))

    def _start_daemons(self):
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        paths = [f"--{option}={self.folder}/munge.{end}" for option, end in files.items()]
        self._start("munged", "--foreground", "--origin=127.0.0.1", *paths)
        self._await((self.folder / "munge.pid").exists)
        self._start("slurmctld", "-D")
        self._await((self.folder / "state" / "clustername").exists)
        self._start("slurmd", "-D", "-N", "n1")
        self._start("slurmd", "-D", "-N", "n2")
        states = ("sinfo", "--noheader", "--Node", "--partition=gpu", "--format=%t")
        self._await(lambda: self.call(*states, check=False).split() == ["idle", "idle"])

    def _start(self, *command):
        if self.renamed:
            rename = 'hostname localhost && exec "$@"'
            command = ("unshare", "--uts", "sh", "-c", rename, "sh", *command)
        with (self.folder / "daemons.log").open("a") as log:
            daemon = subprocess.Popen(
                ["setpriv", "--pdeathsig", "TERM", *command],  # even if the tests are killed
                env=os.environ | self.environment | {"PATH": _ADMIN_PATH},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._stack.callback(_stop, daemon)

    def _await(self, condition):
        try:
            wait_until(condition, 60)
        except AssertionError:
            log = (self.folder / "daemons.log").read_text()
            raise RuntimeError(f"Slurm didn't start:\n{log[-4000:]}") from None

    def call(self, *command, check=True):
        return _call(command, self.environment, check)

    def jobs(self):
        """The ids of the jobs that have not ended."""
        return sorted(set(self.call("squeue", "--noheader", "--format=%F").split()))

    def clear(self):
        def is_empty():  # a job may submit another as it ends
            if jobs := self.jobs():
                self.call("scancel", *jobs, check=False)
                time.sleep(0.3)
            return not jobs

        wait_until(is_empty)

    def cancel(self, job_id, index):
        self.call("scancel", f"{job_id}_{index}")

    def requeue(self, job_id, index):
        self.call("scontrol", "requeue", f"{job_id}_{index}")

    def suspend(self, job_id, index):
        self.call("scontrol", "suspend", f"{job_id}_{index}")

    def resume(self, job_id, index):
        self.call("scontrol", "resume", f"{job_id}_{index}")


class LsfCluster:
    """The stand-in LSF, with the queues `normal`, `short` and `gpu` (which wants a GPU)."""

    name = "lsf"

    def __init__(self, folder):
        self.folder = folder
        for part in ("bin", "jobs", "faults"):
            (folder / part).mkdir(parents=True)
        self.config = {"queues": ["normal", "short", "gpu"]}
        self.configure(openlava=False, max_array=1000, minute_s=60, clean_period_s=3600)
        for program in lsf_standin.PROGRAMS:
            command = shlex.join([sys.executable, lsf_standin.__file__, str(folder), program])
            (folder / "bin" / program).write_text(f'#!/bin/bash\nexec {command} "$@"\n')
            (folder / "bin" / program).chmod(0o755)
        self.environment = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}

    def configure(self, **changes):
        """`minute_s` shortens time limits; `clean_period_s` is when ended jobs are forgotten."""
        self.config |= changes
        lsf_standin.save(self.folder / "config.json", self.config)

    def inject(self, program, fault, times=1):
        """Spoil a program's next calls.

        bsub: chatter, refuse, lose_reply, hang (the last two after accepting the job).
        bjobs: chatter, down, hang. bkill: down.
        """
        for _ in range(times):
            (self.folder / "faults" / f"{program}.{time.time_ns()}.{fault}").touch()

    def call(self, *command, check=True):
        return _call(command, self.environment, check)

    def submitted(self):
        """The options of every job that was ever accepted, by id."""
        jobs = sorted(self.folder.glob("jobs/*/job.json"))
        return {job.parent.name: json.loads(job.read_text())["options"] for job in jobs}

    def jobs(self):
        """The ids of the jobs that have not ended."""
        return [
            job_id
            for job_id in self.submitted()
            if any(
                element["stat"] not in lsf_standin.ENDED
                for element in (lsf_standin.load_elements(self.folder, job_id) or {}).values()
            )
        ]

    def clear(self):
        for fault in (self.folder / "faults").iterdir():
            fault.unlink()
        killed = set()

        def is_empty():
            jobs = self.jobs()
            if new := set(jobs) - killed:
                self.call("bkill", *sorted(new, reverse=True), check=False)
                killed.update(new)
            return not jobs

        wait_until(is_empty)

    def cancel(self, job_id, index):
        self.call("bkill", f"{job_id}[{index}]")

    def requeue(self, job_id, index):
        self.call("brequeue", f"{job_id}[{index}]")

    def suspend(self, job_id, index):
        self.call("bstop", f"{job_id}[{index}]")

    def resume(self, job_id, index):
        self.call("bresume", f"{job_id}[{index}]")


def _call(command, environment, check):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _stop(daemon):
    daemon.terminate()
    try:
        daemon.wait(15)
    except subprocess.TimeoutExpired:
        daemon.kill()
        daemon.wait()


@pytest.fixture(scope="session")
def slurm_daemons():
    if reason := why_no_slurm():
        pytest.skip(reason)
    with SlurmCluster() as cluster:
        yield cluster


@pytest.fixture
def slurm(slurm_daemons, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm_daemons.environment["SLURM_CONF"])
    yield slurm_daemons
    slurm_daemons.clear()


@pytest.fixture
def lsf(tmp_path_factory, monkeypatch):
    cluster = LsfCluster(tmp_path_factory.mktemp("lsf"))
    monkeypatch.setenv("PATH", cluster.environment["PATH"])
    yield cluster
    cluster.clear()


@pytest.fixture(params=["local", "slurm", "lsf"])
def cluster(request):
    """The name of each scheduler in turn, ready to be submitted to."""
    if request.param != "local":
        request.getfixturevalue(request.param)
    return request.param

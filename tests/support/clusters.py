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
from tests.standins import lsf_site
from tests.support import wait_until

_ADMIN_PATH = f"{os.environ['PATH']}:/usr/sbin"
_SLURM_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "setpriv", "unshare")
_ACCOUNTING_PROGRAMS = ("slurmdbd", "mariadbd", "mariadb-install-db")
_SLURM_CONF = """\
ClusterName={cluster}
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
# cred_expire is also how long a requeued job waits.
AuthInfo=socket={munge},cred_expire=10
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
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1{more}
{nodes}
PartitionName=gpu Nodes=ALL Default=YES MaxTime=1-00:00:00 State=UP
PartitionName=short Nodes=ALL MaxTime=60 State=UP
"""
_ACCOUNTING_CONF = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={port}
AccountingStoragePass={munge}
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=associations,limits,qos
PartitionName=gpuonly Nodes=ALL MaxTime=1-00:00:00 State=UP QOS=gpuonly
"""
_SLURMDBD_CONF = """\
AuthType=auth/munge
AuthInfo=socket={munge}
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={port}
CommunicationParameters=NoInAddrAny
SlurmUser=root
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
"""
# A site's rules. Without DenyOnLimit, Slurm accepts a job that breaks one and never starts it.
QOS = {
    "hour": "MaxWall=60",
    "deny": "MaxWall=45 Flags=DenyOnLimit",
    "gpuonly": "MinTRESPerJob=gres/gpu=1",
    "few": "MaxSubmitJobsPerUser=3",
    "small": "MaxTRESPerJob=cpu=3,mem=4G,gres/gpu=1",
}


def _host_is_loopback():
    with contextlib.suppress(OSError):
        return set(socket.gethostbyname_ex(socket.gethostname())[2]) == {"127.0.0.1"}
    return False


def _free_ports(count):
    with contextlib.ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def why_no_slurm(accounting=False):
    """Why a Slurm can't be started here, or None if it can."""
    programs = _SLURM_PROGRAMS + _ACCOUNTING_PROGRAMS * accounting
    if missing := [name for name in programs if not shutil.which(name, path=_ADMIN_PATH)]:
        return f"needs {', '.join(missing)} (.ci/run lists Debian's packages)"
    if os.geteuid() != 0:
        return "Slurm's daemons need root"
    if not _host_is_loopback() and subprocess.run(["unshare", "--uts", "true"]).returncode:
        return "the host name doesn't resolve to 127.0.0.1, and no UTS namespace can be made"
    return None


class SlurmCluster:
    """Two nodes, each with 16 CPUs, 64 GB and four stand-in GPUs.

    With `accounting` it enforces the rules in QOS. One that is `beside` such a cluster shares its
    accounts, is called "other", and takes arrays of three.
    """

    name = "slurm"

    def __init__(self, max_array_size=1001, accounting=False, beside=None):
        self.max_array_size, self.accounting, self.beside = max_array_size, accounting, beside
        self.cluster = "other" if beside else "frhpc"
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
        port, accounts_port, *node_ports = _free_ports(4)
        own = {"munge": folder / "munge.sock", "port": accounts_port}
        self.shared = self.beside.shared if self.beside else own
        nodes = "\n".join(
            f"NodeName=n{number} NodeHostname={host} NodeAddr=127.0.0.1 Port={node_port} "
            "CPUs=16 RealMemory=64000 Gres=gpu:h100:4"
            for number, node_port in enumerate(node_ports, 1)
        )
        conf = _SLURM_CONF.format(
            cluster=self.cluster,
            host=host,
            port=port,
            folder=folder,
            munge=self.shared["munge"],
            nodes=nodes,
            max_array_size=self.max_array_size,
            more=",max_array_tasks=3" if self.beside else "",
        )
        if self.accounting or self.beside:
            conf += _ACCOUNTING_CONF.format(**self.shared)
        (folder / "slurm.conf").write_text(conf)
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

    def _start_munge(self):
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        paths = [f"--{option}={self.folder}/munge.{end}" for option, end in files.items()]
        self._start("munged", "--foreground", "--origin=127.0.0.1", *paths)
        self._await((self.folder / "munge.pid").exists)

    def _start_accounting(self):
        # The database has no port: slurmdbd finds its socket through this variable.
        database_socket = self.folder / "mariadb.sock"
        options = ("--no-defaults", "--user=root", f"--datadir={self.folder}/database")
        options += ("--innodb-log-file-size=8M", "--innodb-flush-method=nosync")
        self.call("mariadb-install-db", *options, "--skip-test-db", "--skip-name-resolve")
        self._start("mariadbd", *options, "--skip-networking", f"--socket={database_socket}")
        self._await(database_socket.exists)
        conf = self.folder / "slurmdbd.conf"
        conf.touch(0o600)
        conf.write_text(_SLURMDBD_CONF.format(folder=self.folder, **self.shared))
        self._start("env", f"MYSQL_UNIX_PORT={database_socket}", "slurmdbd", "-D")
        self._await(lambda: "normal" in self.call("sacctmgr", "show", "qos", check=False))
        self.administer(f"add qos {','.join(QOS)}")

    def administer(self, command):
        self.call("sacctmgr", "--immediate", *command.split())

    def _start_daemons(self):
        if not self.beside:
            self._start_munge()
        if self.accounting:
            self._start_accounting()
        if self.accounting or self.beside:
            self.administer(f"add cluster {self.cluster} QOS=normal,{','.join(QOS)}")
        self._start("slurmctld", "-D")
        self._await((self.folder / "state" / "clustername").exists)
        self._start("slurmd", "-D", "-N", "n1")
        self._start("slurmd", "-D", "-N", "n2")
        states = ("sinfo", "--noheader", "--Node", "--partition=gpu", "--format=%t")
        self._await(lambda: self.call(*states, check=False).split() == ["idle", "idle"])
        if self.accounting:  # only now, as it is the controller that tells the database of GPUs
            for name, limits in QOS.items():
                self.administer(f"modify qos {name} set {limits}")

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
    """The stand-in LSF, with the queues `normal`, `short` (an hour) and `gpu` (wants a GPU)."""

    name = "lsf"

    def __init__(self, folder):
        self.folder = folder
        for part in ("bin", "jobs", "faults", "answers"):
            (folder / part).mkdir(parents=True)
        self.config = {"queues": ["normal", "short", "gpu"], "minute_s": 60, "clean_period_s": 3600}
        self.config |= {"per_task": False, "memory_unit": "MB", "demands_select": False}
        self.configure(openlava=False, max_array=1000)
        for program in lsf_standin.PROGRAMS:
            command = shlex.join([sys.executable, "-S", lsf_standin.__file__, str(folder), program])
            self._install(program, f'exec {command} "$@"')
        for program in ("lsid", "bparams", "bqueues", "bhosts", "lshosts"):
            answer = f'{shlex.quote(str(folder))}/answers/"{program}${{*:+ $*}}"'
            self._install(program, f'/bin/cat {answer} || {{ echo "Usage: ..." >&2; exit 255; }}')
        path = f"{folder / 'bin'}:{os.environ['PATH']}"
        self.environment = {"PATH": path, "LSF_ENVDIR": str(folder)}

    def _install(self, program, line):
        (self.folder / "bin" / program).write_text(f"#!/bin/bash\n{line}\n")
        (self.folder / "bin" / program).chmod(0o755)

    def configure(self, **changes):
        """`minute_s` shortens time limits; `clean_period_s` is when ended jobs are forgotten."""
        self.config |= changes
        lsf_standin.save(self.folder / "config.json", self.config)
        unit = self.config["memory_unit"]
        conf = f"#LSF_UNIT_FOR_LIMITS=KB\nLSF_UNIT_FOR_LIMITS={unit}\n"
        (self.folder / "lsf.conf").write_text(conf)
        for answer in (self.folder / "answers").iterdir():
            answer.unlink()
        for question, answer in lsf_site.answers(self.config).items():
            (self.folder / "answers" / question).write_text(answer)

    def inject(self, program, fault, times=1):
        """Spoil a program's next calls.

        bsub: chatter, refuse, lose_reply, hang (the last two after accepting the job).
        bjobs: chatter, down, mute (down without a word), hang. bkill: down.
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
    with SlurmCluster(accounting=not why_no_slurm(accounting=True)) as cluster:
        yield cluster


@pytest.fixture
def slurm(slurm_daemons, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm_daemons.environment["SLURM_CONF"])
    yield slurm_daemons
    slurm_daemons.clear()


@pytest.fixture
def strict_slurm(slurm):
    """The same cluster, for tests that need its accounting."""
    if not slurm.accounting:
        pytest.skip(why_no_slurm(accounting=True))
    return slurm


@pytest.fixture(scope="session")
def other_slurm(slurm_daemons):
    """A second cluster beside the first, which `--clusters=other` reaches."""
    if not slurm_daemons.accounting:
        pytest.skip(why_no_slurm(accounting=True))
    with SlurmCluster(beside=slurm_daemons) as cluster:
        yield cluster


@pytest.fixture
def lsf(tmp_path_factory, monkeypatch):
    cluster = LsfCluster(tmp_path_factory.mktemp("lsf"))
    for name, value in cluster.environment.items():
        monkeypatch.setenv(name, value)
    yield cluster
    cluster.clear()


@pytest.fixture(params=["local", "slurm", "lsf"])
def cluster(request):
    """The name of each scheduler in turn, ready to be submitted to."""
    if request.param != "local":
        request.getfixturevalue(request.param)
    return request.param

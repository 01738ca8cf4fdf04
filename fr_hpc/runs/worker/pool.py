"""A supervisor's hosts: records are spread over them, and one that is lost is replaced."""

import asyncio
import logging
import math
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import psutil

from fr_hpc.errors import BackendError, UntrustedError
from fr_hpc.loops import all_or_none
from fr_hpc.models import shared
from fr_hpc.runs.job import Job
from fr_hpc.runs.state.history import Company
from fr_hpc.runs.worker.blame import Loss, Ticket, Trial, sort_out
from fr_hpc.runs.worker.handle import HostHandle
from fr_hpc.runs.worker.host import RUNNING, count_hosts
from fr_hpc.runs.worker.link import LinkLost
from fr_hpc.runs.worker.nursery import Nursery
from fr_hpc.runs.worker.remote import offer_servers
from fr_hpc.servers import Servers

log = logging.getLogger(__name__)

# Once there are killers about, spare hosts keep up the other records' speed: half try suspects,
# and half thin out the rest, so that a death costs less. But a host may hold a model, and a second
# copy could run the worker out of memory.
MAX_SPARES = 16
SPARE_BYTES = 512 << 20  # for all of them
DEATHS_AT_START = 3
TICK_S = 0.25
STOPPED_S = 10  # for which a host may be suspended while its supervisor is not


class Pool:
    def __init__(self, job: Job, nursery: Nursery, servers: Servers) -> None:
        self.is_closed = False  # starts no more records, and blames none
        self.handlers = {**offer_servers(servers), "network": shared.serve}  # for hosts to call
        self._job, self._nursery, self._servers = job, nursery, servers
        self._count = count_hosts(job)
        self._has_killers = False
        self._hosts: list[HostHandle] = []
        self._waiting: deque[Ticket] = deque()
        self._trials: list[Trial] = []
        self._spares = 0
        # GPUs that no server uses are the task's, and what it holds there can't be measured here.
        self._may_add_spares = bool(job.servers) or not job.resources.gpus
        self._deaths_at_start = 0
        self._slowest_s = 0.0
        self._reserved = asyncio.Lock()
        self._past_stages: Counter[str] = Counter()
        self._past_models_ms = 0
        self._one_is_ready = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, group: asyncio.TaskGroup) -> None:
        """Returns once a host is ready. A fault that must end the worker is raised in `group`."""
        self._group = group
        self._run_until_stopped(self._keep_time())
        self._dispatch()
        await self._one_is_ready.wait()

    def close(self) -> None:
        """Let the running records land, but start no more."""
        self.is_closed = True
        self._dispatch()

    def stop(self) -> None:
        self.close()
        for task in self._tasks:
            task.cancel()

    def _run_until_stopped(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := self._group.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def submit(self, ticket: Ticket) -> None:
        self._waiting.append(ticket)
        self._dispatch()

    def submit_trial(self, trial: Trial) -> None:
        self._trials.append(trial)
        self._dispatch()

    @asynccontextmanager
    async def reserved(self) -> AsyncIterator[None]:
        """Start only trials meanwhile. One holder at a time."""
        try:
            async with self._reserved:
                yield
        finally:
            self._dispatch()

    async def vouch(self) -> None:
        """Have the task show, in every host, that its results can be trusted."""
        while True:
            with suppress(LinkLost):
                if ready := self.ready_hosts:
                    await all_or_none(host.link.call("vouch") for host in ready)
                    return
            await asyncio.sleep(TICK_S)

    @property
    def ready_hosts(self) -> list[HostHandle]:
        return [host for host in self._hosts if host.is_ready]

    def model_seconds(self) -> float:
        """For how long the mean host has run models of its own."""
        own_ms = sum(host.models_ms for host in self._hosts)
        return (self._past_models_ms + own_ms) / 1000 / self._count

    def stage_seconds(self) -> dict[str, float]:
        """Those of the mean host."""
        stages = self._past_stages.copy()
        for host in self._hosts:
            stages.update(host.stages)
        return {stage: seconds / self._count for stage, seconds in stages.items()}

    # Who gets what

    @property
    def _trial_spares(self) -> int:
        return math.ceil(self._spares / 2)

    def _dispatch(self) -> None:
        if self.is_closed:
            for ticket in (*self._waiting, *(t for trial in self._trials for t in trial.tickets)):
                ticket.settle(None)
            return
        if self._trials:
            self._start_trials()
        trials = [host.trial for host in self._hosts if host.trial]
        regular = self._count + self._has_killers * (self._spares // 2)
        self._resize(regular + min(self._trial_spares, len(trials) + len(self._trials)))
        if self._reserved.locked() or any(each.is_exclusive for each in (*trials, *self._trials)):
            return
        hosts = [host for host in self._hosts if host.is_ready and not host.trial]
        if self._trials and not trials and len(hosts) == len(self._hosts):
            del hosts[0]  # a trial needs an empty host
        share = math.ceil((self._job.in_flight or 1) / regular)
        while self._waiting and hosts:
            host = min(hosts, key=lambda host: len(host.tickets))
            if len(host.tickets) >= share:
                break
            self._send(self._waiting.popleft(), host, Company.ANY)

    def _start_trials(self) -> None:
        # The smallest first, since they end soonest in a verdict.
        self._trials.sort(key=lambda trial: (not trial.is_exclusive, len(trial.tickets)))
        for host in self._hosts:
            running = [other.trial for other in self._hosts if other.trial]
            if not self._trials or len(running) >= max(1, self._trial_spares):
                return
            needs_all = any(trial.is_exclusive for trial in (*running, self._trials[0]))
            if host.is_ready and not any(h.tickets for h in (self._hosts if needs_all else [host])):
                trial = host.trial = self._trials.pop(0)
                alone = Company.NONE_IN_WORKER if trial.is_exclusive else Company.NONE_IN_HOST
                for ticket in trial.tickets:
                    self._send(ticket, host, alone if len(trial.tickets) == 1 else Company.ANY)

    def _resize(self, wanted: int) -> None:
        for _ in range(wanted - len(self._hosts)):
            self._hosts.append(host := HostHandle())
            self._run_until_stopped(self._keep(host))
        if len(self._hosts) > wanted:
            idle = [host for host in self._hosts if host.is_ready and not host.tickets]
            for host in idle[: len(self._hosts) - wanted]:
                self._forget(host)

    def _send(self, ticket: Ticket, host: HostHandle, company: Company) -> None:
        host.tickets[ticket], ticket.sent_at = None, host.clock_s
        self._group.create_task(self._do(ticket, host, company))

    async def _do(self, ticket: Ticket, host: HostHandle, company: Company) -> None:
        ticket.on_start(company)
        try:
            outcome, stages = await host.link.call("do", ticket.number, ticket.line, ticket.reused)
        except LinkLost:
            return  # `_keep` sorts out all of the host's records at once
        if ticket in host.tickets:
            del host.tickets[ticket]
            host.stages = stages
            host.trial = host.trial if host.tickets else None
            self._slowest_s = max(self._slowest_s, host.clock_s - ticket.sent_at)
            ticket.settle(outcome)
            self._dispatch()

    # Losing hosts

    async def _keep(self, host: HostHandle) -> None:
        try:
            await host.start(self._nursery, self.handlers)
        except LinkLost:
            self._deaths_at_start += 1
            if self._deaths_at_start >= DEATHS_AT_START:
                self._do_without(
                    BackendError(f"The task dies as it starts ({host.how_it_ended()}).")
                )
        except BackendError as error:
            self._do_without(error)
        else:
            self._deaths_at_start, host.is_ready = 0, True
            self._look_at(host, 0)
            self._one_is_ready.set()
            self._dispatch()
            await host.link.lost.wait()
            await asyncio.sleep(0)  # for the rows that it sent just before
        finally:
            self._forget(host)
        if host.tickets:
            self._sort_out(host)
        self._dispatch()

    def _do_without(self, error: BackendError) -> None:
        """A task may be unable to start twice at once, which matters only to a spare host."""
        if len(self._hosts) <= self._count or isinstance(error, UntrustedError):
            raise error
        log.warning("Suspects will be tried with no extra process: %s", error)
        self._spares, self._may_add_spares, self._deaths_at_start = 0, False, 0

    def _forget(self, host: HostHandle) -> None:
        host.hang_up()
        if host in self._hosts:
            self._hosts.remove(host)
            self._past_stages.update(host.stages)
            self._past_models_ms += host.models_ms

    def _sort_out(self, host: HostHandle) -> None:
        tickets = list(host.tickets)
        host.tickets.clear()
        if self.is_closed:
            self._waiting += tickets
            return
        cause = host.timeout or host.how_it_ended()
        what = f"A record {cause}" if host.timeout else f"The task's process died ({cause})"
        log.warning("%s, with %d in flight. They are tried again.", what, len(tickets))
        loss = Loss(tickets, host.notepad[RUNNING], bool(host.trial), cause, bool(host.timeout))
        self._has_killers |= any(ticket.losses for ticket in tickets)
        together, trials = sort_out(loss, hosts=self._trial_spares)
        self._waiting.extendleft(reversed(together))
        self._trials += trials

    # Records that take too long

    async def _keep_time(self) -> None:
        restarts = self._servers.restarts
        batches_s: dict[tuple[str, int], float] = {}
        while True:
            began = time.monotonic()
            await asyncio.sleep(TICK_S)
            # A long gap means that the whole job was suspended, which is no record's time.
            passed_s = min(time.monotonic() - began, 4 * TICK_S)
            for host in self.ready_hosts:
                self._look_at(host, passed_s)
            batches_s = {b: batches_s.get(b, 0) + passed_s for b in shared.batches_under_way()}
            if any(map(self._has_late_record, self._hosts)):
                _require_moving(batches_s, self._job.timeout_s / 2)
                await self._servers.recover()
            if restarts != (restarts := self._servers.restarts):  # nor is waiting for a server
                for host in self._hosts:
                    for ticket in host.tickets:
                        ticket.sent_at = host.clock_s
            for host in filter(self._has_late_record, self._hosts):
                limit_s = self._limit_s(host)
                host.timeout = f"took longer than {limit_s:g} s (record_timeout_s)"
                for ticket in host.tickets:
                    ticket.was_late |= host.clock_s - ticket.sent_at > 0.9 * limit_s
                host.kill()

    def _look_at(self, host: HostHandle, passed_s: float) -> None:
        with suppress(psutil.Error):
            process = host.process()
            if process.status() == psutil.STATUS_STOPPED:
                host.stopped_s += passed_s
                if host.stopped_s > STOPPED_S:
                    host.kill()
                return
            host.clock_s, host.stopped_s = host.clock_s + passed_s, 0.0
            # A task may load its model at its first record, so a new host can only lower this.
            fits = min(MAX_SPARES, SPARE_BYTES // max(1, process.memory_info().rss))
            is_known = self._one_is_ready.is_set()
            if self._may_add_spares:
                self._spares = min(fits, self._spares) if is_known else fits

    def _has_late_record(self, host: HostHandle) -> bool:
        oldest = next(iter(host.tickets), None)
        if not (oldest and host.is_ready) or self.is_closed:
            return False
        return host.clock_s - oldest.sent_at > self._limit_s(host) + TICK_S

    def _limit_s(self, host: HostHandle) -> float:
        limit_s = self._job.timeout_s
        if host.trial and len(host.trial.tickets) > 1 and host.trial.tickets[0].was_late:
            # Splitting a group early blames nobody, and saves a whole timeout at each step.
            return min(limit_s, max(30, 4 * self._slowest_s))
        return limit_s


def _require_moving(batches_s: dict[tuple[str, int], float], limit_s: float) -> None:
    """Records that wait for a stuck model are not to blame, and killing a host won't free it."""
    for (model, _), seconds in batches_s.items():
        if seconds > limit_s:
            raise BackendError(
                f"The shared model {model} has been on one batch for {seconds:.0f} s, so its "
                "device may hang. If it is only slow, raise record_timeout_s."
            )

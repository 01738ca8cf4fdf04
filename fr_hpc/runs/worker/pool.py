"""A worker's task processes: records are spread over them, and one that is lost is replaced."""

import asyncio
import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path

from fr_hpc.errors import BackendError, ServerLostError
from fr_hpc.loops import all_or_none
from fr_hpc.models import shared
from fr_hpc.runs.blame import Cause, Isolation, SuspectGroup, is_cleared, killed_twice, sort_out
from fr_hpc.runs.worker.forker import Forker
from fr_hpc.runs.worker.handle import ProcessHandle, Ticket
from fr_hpc.runs.worker.link import Handlers, LinkLost
from fr_hpc.runs.worker.task_process import ITEMS, OPEN_ITEMS, RUNNING, Failure
from fr_hpc.runs.worker.timeouts import TICK_S, Timeouts
from fr_hpc.servers.keeper import ServerState
from fr_hpc.servers.keepers import Keepers

log = logging.getLogger(__name__)

IDLE_DEATHS = 3  # in a row, of processes that never had a record
SIGNAL_LAG_S = 0.05


class ProcessPool:
    def __init__(
        self, forker: Forker, keepers: Keepers, after_load: Callable[[], None] = lambda: None
    ) -> None:
        """`after_load` may raise to refuse what a task process or a server has just loaded."""
        self._after_load = after_load
        self.is_closed = False  # starts no more records, and blames none
        self.earlier_replies: Path | None = None
        self._job, self._count = forker.job, forker.processes
        self._forker, self._keepers = forker, keepers
        self._processes: list[ProcessHandle] = []
        self._waiting: deque[Ticket] = deque()
        self._groups: list[SuspectGroup[Ticket]] = []
        self._lost_with_server: list[Ticket] = []
        self._timeouts = Timeouts(self._job.timeout_s, self._processes, keepers)
        self._spent: list[dict[str, float]] = []  # of every process so far
        self._one_is_ready = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        for name, keeper in keepers.items():
            keeper.on_change, keeper.after_load = partial(self._tell_all, name), after_load

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Returns once one is ready. A fault that must end the worker is raised in `tasks`."""
        self._task_group = tasks
        work = [*map(self._keep, range(self._count)), self._timeouts.enforce()]
        self._tasks = list(map(tasks.create_task, work))
        await self._one_is_ready.wait()

    def close(self) -> None:
        """Let the running records end, but start no more."""
        self.is_closed, self._timeouts.limit_s = True, math.inf
        self._dispatch()

    def stop(self) -> None:
        self.close()
        for task in self._tasks:
            task.cancel()

    def submit(self, ticket: Ticket) -> None:
        self._waiting.append(ticket)
        self._dispatch()

    def submit_group(self, group: SuspectGroup[Ticket]) -> None:
        self._groups.append(group)
        self._dispatch()

    async def vouch(self) -> None:
        """Have the task show, in every process, that its results can be trusted."""
        while True:
            with suppress(LinkLost, ServerLostError):
                if ready := self.ready:
                    await all_or_none(process.link.call("vouch") for process in ready)
                    return
            await asyncio.sleep(TICK_S)

    @property
    def ready(self) -> list[ProcessHandle]:
        return [process for process in self._processes if process.is_ready]

    def items_done(self) -> tuple[int, int]:
        """By the processes that are alive: in all, and of the records under way."""
        cells = [process.status for process in self.ready]
        return int(sum(c[ITEMS] for c in cells)), int(sum(c[OPEN_ITEMS] for c in cells))

    def seconds_spent(self) -> dict[str, float]:
        """By the mean process: in each of the task's stages, and on its OWN_MODELS."""
        total: Counter[str] = Counter()
        for spent in self._spent:
            total.update(spent)
        return {part: seconds / self._count for part, seconds in total.items()}

    # Who gets what

    def _dispatch(self) -> None:
        if self.is_closed:
            grouped = (ticket for group in self._groups for ticket in group.suspects)
            for ticket in (*self._waiting, *self._lost_with_server, *grouped):
                ticket.settle(None)
            return
        free = [process for process in self._processes if process.is_ready and not process.group]
        if self._lost_with_server or self._groups:
            free = self._start_groups(free)
        if any(process.group and process.group.needs_worker for process in self._processes):
            return
        share = math.ceil((self._job.in_flight or 1) / self._count)
        while self._waiting and free:
            process = min(free, key=lambda process: len(process.tickets))
            if len(process.tickets) >= share:
                break
            self._send(self._waiting.popleft(), process, Isolation.NONE)

    def _start_groups(self, free: list[ProcessHandle]) -> list[ProcessHandle]:
        """Returns the processes that may take other records. The rest run empty for the groups."""
        is_idle = not any(process.tickets for process in self._processes)
        if self._lost_with_server:
            if not is_idle:  # more may have been lost at the same death
                return []
            lost, self._lost_with_server = self._lost_with_server, []
            log.warning("A server died. Trying %d records again.", len(lost))
            self._sort_out(lost, Cause.SERVER, "the server's log may say why")
        self._groups.sort(key=_urgency)
        running = [process.group for process in self._processes if process.group]
        if any(group.needs_worker for group in (*running, *self._groups[:1])):
            kept, others = (free[:1] if is_idle else []), []
        else:
            free.sort(key=lambda process: len(process.tickets))
            kept, others = free[: len(self._groups)], free[len(self._groups) :]
        for process in kept:
            if not process.tickets:
                group = process.group = self._groups.pop(0)
                for ticket in group.suspects:
                    self._send(ticket, process, group.isolation)
        return others

    def _send(self, ticket: Ticket, process: ProcessHandle, isolation: Isolation) -> None:
        process.tickets[ticket] = None
        ticket.sent_at, ticket.isolation = self._timeouts.clock_s, isolation
        self._task_group.create_task(self._do(ticket, process))

    async def _do(self, ticket: Ticket, process: ProcessHandle) -> None:
        ticket.on_start(ticket.isolation)
        since = len(self._keepers.deaths.mended)
        try:
            order = (ticket.number, ticket.line, ticket.reused, self.earlier_replies)
            result, ticket.replies, spent = await process.link.call("do", *order)
        except LinkLost:
            return  # `_keep` sorts out all of the process's records at once
        is_doubtful = isinstance(result, Failure) and not result.is_certain
        is_lost = is_doubtful and (await self._has_server_died(ticket, since) or result.lost_server)
        if ticket not in process.tickets:
            return
        del process.tickets[ticket]
        process.spent |= spent
        process.group = process.group if process.tickets else None
        if is_lost or (is_doubtful and self.is_closed):
            self._lost_with_server.append(ticket)
        else:
            self._timeouts.note_end(ticket)
            self._keepers.deaths.settle(ticket, is_killer=False)
            ticket.settle(result)
        self._dispatch()

    # Losing processes and servers

    async def _has_server_died(self, ticket: Ticket, since: int) -> bool:
        """Returns once the servers are back. To a task's own HTTP client, a death is any error."""
        # A scheduler's signal reaches the task's own programs too, and may reach them first.
        await asyncio.sleep(SIGNAL_LAG_S)
        if self.is_closed:
            return False
        await self._keepers.until_well()
        return self._keepers.deaths.suspect(ticket, since)

    def _tell_all(self, server: str, state: ServerState) -> None:
        for process in self._processes:
            process.link.tell("update", server, state)

    async def _keep(self, number: int) -> None:
        """Keep one of the processes running, for as long as the pool does."""
        keepers, idle_deaths, is_replacement = self._keepers, 0, False
        meters = [keeper.meter_file.fileno() for keeper in keepers.values()]
        handlers: Handlers = {
            "model": shared.serve,
            "keeper": lambda server, *question: keepers[server].answer(*question),
        }
        while not self.is_closed:
            process = ProcessHandle()
            await process.fork(self._forker, meters, handlers)
            self._processes.append(process)
            self._spent.append(process.spent)
            try:
                servers = {name: (keeper.spec, keeper.state) for name, keeper in keepers.items()}
                await process.link.call("start", number, servers, is_replacement)
                await asyncio.to_thread(self._after_load)
                process.is_ready = True
                self._one_is_ready.set()
                self._dispatch()
                await asyncio.shield(process.link.listening)
                await asyncio.sleep(0)  # for the rows that it sent just before
            except (LinkLost, ServerLostError):
                pass  # it has died as it started, or its server has
            finally:
                process.hang_up()
                self._processes.remove(process)
            idle_deaths = 0 if process.tickets or process.spent else idle_deaths + 1
            if idle_deaths == IDLE_DEATHS:
                _, ending = process.ending()
                raise BackendError(f"The task dies as it starts, before any record ({ending}).")
            for keeper in keepers.values():
                keeper.meter.forget_requests(number)
            is_replacement = True
            self._after_loss(process)

    def _after_loss(self, process: ProcessHandle) -> None:
        tickets, process.tickets = list(process.tickets), {}
        running = next((each for each in tickets if each.number == process.status[RUNNING]), None)
        if self.is_closed or not tickets:
            self._waiting += tickets
        elif process.timeout:
            log.warning("A record %s. Trying %d again.", process.timeout, len(tickets))
            self._sort_out(tickets, Cause.TIMEOUT, process.timeout, running or tickets[0])
        else:
            cause, ending = process.ending()
            log.warning("A task process died (%s). Trying %d records again.", ending, len(tickets))
            self._sort_out(tickets, cause, f"{ending}: a crash, or out of memory", running)
        self._dispatch()

    def _sort_out(
        self, tickets: Sequence[Ticket], cause: Cause, detail: str, likeliest: Ticket | None = None
    ) -> None:
        guilty, together, groups = sort_out(tickets, cause, likeliest)
        together += (ticket for old in self._groups if is_cleared(old) for ticket in old.suspects)
        self._waiting.extendleft(reversed(together))
        self._groups = [*filterfalse(is_cleared, self._groups), *groups]
        for ticket in guilty:
            message = killed_twice("server" if cause is Cause.SERVER else "worker", detail)
            if cause is Cause.TIMEOUT:
                message = f"Timed out: this record {detail}, also while running alone."
            self._keepers.deaths.settle(ticket, is_killer=cause is Cause.SERVER)
            ticket.settle(Failure(message, is_costly=True))


def _urgency(group: SuspectGroup[Ticket]) -> tuple[bool, int, int]:
    """First come those that will end soonest in a verdict."""
    return not group.needs_worker, len(group.suspects), -group.suspects[0].deaths

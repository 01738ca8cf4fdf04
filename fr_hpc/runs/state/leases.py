"""Who works on which slice, with no locks and no trust in other nodes' clocks.

A lease is a file that only one worker can create. It merely saves work: should two workers do
one slice, gather still keeps one row for each record.
"""

import random
import time
from collections import deque
from dataclasses import dataclass
from functools import cache, partial

from fr_hpc.files import create_once
from fr_hpc.runs.retry import patiently
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.heartbeat import (
    BEATS_UNTIL_STALE,
    WorkerReport,
    is_known_dead,
    read_report,
    stale_after_s,
)
from fr_hpc.runs.state.history import RETRY, REUSED, WITHDRAWN, lease_owner


@dataclass
class _LastBeat:
    beat: int | None
    since: float  # on our own clock
    has_moved: bool


def take_lease(run: Run, slice_: int, attempt: int, owner: str) -> bool:
    return patiently(lambda: create_once(run.lease(slice_, attempt), owner.encode(), durable=False))


def withdraw_unfinished(run: Run) -> None:
    """Undo the rows of every slice that is not done, since nothing has vouched for them."""
    done = run.done()
    for slice_, attempt in run.latest_attempts().items():
        if slice_ not in done and lease_owner(run, slice_, attempt) != WITHDRAWN:
            take_lease(run, slice_, attempt + 1, WITHDRAWN)


class Leases:
    def __init__(self, run: Run, me: WorkerReport) -> None:
        self._run, self._me = run, me
        self._stale_after_s = stale_after_s(run)
        self._available: deque[tuple[int, int]] = deque()
        self._owner_of = cache(partial(lease_owner, run))
        self._last_beats: dict[str, _LastBeat] = {}
        # Workers start far apart, so that they seldom reach for the same slice.
        self._start = max(me.index - 1, 0) / run.job.resources.workers % 1
        self.all_holders_are_alive = False

    def take(self) -> tuple[int, int] | None:
        """Lease a slice, and return it with the number of this attempt at it."""
        while self._available or self.survey():
            slice_, attempt = self._available.popleft()
            if take_lease(self._run, slice_, attempt, self._me.name):
                return slice_, attempt
            self._available.clear()
            self._start = random.random()
        return None

    def survey(self) -> bool:
        """Look for slices that nobody has, or failing those, that were abandoned."""
        attempts, done = self._run.latest_attempts(), self._run.done()
        unfinished = [s for s in range(self._run.slices) if s not in done]
        found = [s for s in unfinished if s not in attempts]
        if not found:
            owners = {s: self._owner_of(s, attempts[s]) for s in unfinished}
            others = set(owners.values()) - {self._me.name}
            gone = {owner for owner in others if self._is_gone(owner)}
            found = [s for s, owner in owners.items() if owner in gone]
            self.all_holders_are_alive = not gone and all(map(self._is_beating, others))
        self._available = deque((s, attempts.get(s, 0) + 1) for s in found)
        self._available.rotate(-int(self._start * len(found)))
        return bool(found)

    def _is_gone(self, owner: str) -> bool:
        if owner in (RETRY, REUSED, WITHDRAWN):
            return True
        report, me = read_report(self._run, owner), self._me
        if report and (
            report.state == "ended"
            or report.round < me.round  # a round starts only when the one before has ended
            or (report.pid_space == me.pid_space and is_known_dead(report.node, report.pid))
        ):
            return True
        beat, now = report.beat if report else None, time.monotonic()
        last = self._last_beats.setdefault(owner, _LastBeat(beat, now, has_moved=False))
        if beat != last.beat:
            last.beat, last.since, last.has_moved = beat, now, True
        return now - last.since > self._stale_after_s

    def _is_beating(self, owner: str) -> bool:
        last = self._last_beats[owner]
        lately_s = 2 * self._stale_after_s / BEATS_UNTIL_STALE
        report = read_report(self._run, owner)
        is_leaving = report is None or report.state != "working"
        return last.has_moved and time.monotonic() - last.since < lately_s and not is_leaving

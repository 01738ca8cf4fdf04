"""What a server did with its time, in figures that add up over workers."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

# Eight buckets to each doubling keep a percentile within 5% of the true figure.
_BUCKETS_PER_DOUBLING = 8


class ServerTimings(msgspec.Struct):
    startup_s: float = 0.0  # until it was first ready
    serving_s: float = 0.0  # from then on
    busy_s: float = 0.0  # with a request in flight
    overlap_s: float = 0.0  # busy while another server of the worker was busy too
    slot_s: float = 0.0  # requests in flight, summed over time
    slots: int = 0  # the cap on requests in flight, for one worker
    requests: int = 0
    prompt_tokens: int = 0
    generated_tokens: int = 0
    restarts: int = 0
    gpus: list[str] = []
    latencies: dict[str, int] = {}

    def __add__(self, other: "ServerTimings") -> "ServerTimings":
        merged: dict[str, Any] = {
            "slots": max(self.slots, other.slots),
            "gpus": sorted({*self.gpus, *other.gpus}),
            "latencies": dict(Counter(self.latencies) + Counter(other.latencies)),
        }
        sums = {
            name: getattr(self, name) + getattr(other, name)
            for name in self.__struct_fields__
            if name not in merged
        }
        return ServerTimings(**(sums | merged))

    @property
    def busy_share(self) -> float:
        return self.busy_s / self.serving_s if self.serving_s else 0.0

    @property
    def slot_share(self) -> float:
        """How full its slots were: near 1, the server or its `concurrency` sets the pace."""
        return self.slot_s / (self.serving_s * self.slots) if self.serving_s * self.slots else 0.0

    def percentile_s(self, q: float) -> float | None:
        """The latency below which a share `q` (0 to 1) of the answers came."""
        if not 0 <= q <= 1:
            raise ValueError(f"q is a share from 0 to 1, not {q}")
        remaining = q * sum(self.latencies.values())
        for bucket in sorted(self.latencies, key=int):
            remaining -= self.latencies[bucket]
            if remaining <= 0:
                return math.pow(2, int(bucket) / _BUCKETS_PER_DOUBLING)
        return None


class Meter:
    """Keeps one server's timings. `peers` is shared by a worker's meters, for the overlap."""

    def __init__(self, slots: int, peers: list["Meter"]) -> None:
        self.totals = ServerTimings(slots=slots)
        self._peers = peers
        self._phase = "idle"
        self._in_flight = 0
        self._since = time.monotonic()
        peers.append(self)

    def enter(self, phase: str) -> None:
        """Begin "starting", "serving" or "idle"."""
        self._advance()
        self._phase = phase

    @contextmanager
    def request(self) -> Iterator[None]:
        self._advance()
        self._in_flight += 1
        try:
            yield
        finally:
            self._advance()
            self._in_flight -= 1

    def count_answer(self, latency_s: float, prompt_tokens: int, generated_tokens: int) -> None:
        totals = self.totals
        totals.requests += 1
        totals.prompt_tokens += prompt_tokens
        totals.generated_tokens += generated_tokens
        bucket = str(round(math.log2(max(latency_s, 1e-6)) * _BUCKETS_PER_DOUBLING))
        totals.latencies[bucket] = totals.latencies.get(bucket, 0) + 1

    def read(self) -> ServerTimings:
        """A copy, up to this moment. It changes nothing, so any thread may ask."""
        copy = msgspec.structs.replace(self.totals, latencies=self.totals.latencies.copy())
        self._add_time(copy, time.monotonic())
        return copy

    def _advance(self) -> None:
        now = time.monotonic()
        for meter in self._peers:
            meter._add_time(meter.totals, now)
            meter._since = now

    def _add_time(self, totals: ServerTimings, now: float) -> None:
        elapsed_s = max(now - self._since, 0)
        if self._phase == "starting":
            totals.startup_s += elapsed_s
        elif self._phase == "serving":
            totals.serving_s += elapsed_s
        if self._in_flight:
            totals.busy_s += elapsed_s
            totals.slot_s += elapsed_s * self._in_flight
            if any(peer._in_flight for peer in self._peers if peer is not self):
                totals.overlap_s += elapsed_s

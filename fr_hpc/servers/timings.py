"""What a server did with its time, in figures that add up over workers."""

import math
import time
from collections import Counter
from typing import Any

import msgspec

from fr_hpc.cells import Cells
from fr_hpc.servers.spec import ServerSpec

# Eight buckets to each doubling keep a percentile within 5% of the true figure.
_BUCKETS_PER_DOUBLING = 8
_BUCKETS = range(-14 * _BUCKETS_PER_DOUBLING, 14 * _BUCKETS_PER_DOUBLING)  # 0.06 ms to 4 hours

# A meter's first cells. The three moments are on the node's monotonic clock.
BEGAN_AT, READY_AT, ENDED_AT, BUSY_S, OVERLAP_S, RESTARTS, LATEST_API = _HEAD = range(7)
# Then comes a row for each client: these, the latency buckets, and two cells for each replica.
_SLOT_S, _PROMPT_TOKENS, _GENERATED_TOKENS, _LATENCIES = range(4)
_REPLICAS = _LATENCIES + len(_BUCKETS)


class ServerTimings(msgspec.Struct):
    startup_s: float = 0.0  # until it was first ready
    serving_s: float = 0.0  # from then on
    busy_s: float = 0.0  # with a request in flight, sampled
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
    """One server's figures, in cells that its keeper and its clients share.

    Each client writes only its own row, so nothing needs a lock or a message.
    """

    def __init__(self, spec: ServerSpec, cells: Cells) -> None:
        self.cells, self._slots = cells, spec.slots
        width = _REPLICAS + 2 * spec.replicas
        self._rows = [cells[at : at + width] for at in range(len(_HEAD), len(cells), width)]

    @staticmethod
    def size(spec: ServerSpec, clients: int) -> int:
        return len(_HEAD) + clients * (_REPLICAS + 2 * spec.replicas)

    def count_sent(self, client: int, replica: int) -> None:
        self._rows[client][_REPLICAS + 2 * replica] += 1

    def count_ended(
        self, client: int, replica: int, seconds: float, tokens: tuple[int, int] | None
    ) -> None:
        """`tokens` are the prompt's and the generated ones, or None if no answer came."""
        row = self._rows[client]
        row[_REPLICAS + 2 * replica] -= 1
        row[_SLOT_S] += seconds
        if tokens:
            row[_REPLICAS + 2 * replica + 1] += 1
            row[_PROMPT_TOKENS] += tokens[0]
            row[_GENERATED_TOKENS] += tokens[1]
            bucket = round(math.log2(max(seconds, 1e-6)) * _BUCKETS_PER_DOUBLING) - _BUCKETS.start
            row[_LATENCIES + min(max(bucket, 0), len(_BUCKETS) - 1)] += 1

    def forget_requests(self, client: int) -> None:
        """Its process has died with them."""
        for at in range(_REPLICAS, len(self._rows[client]), 2):
            self._rows[client][at] = 0

    @property
    def is_busy(self) -> bool:
        return any(any(row[_REPLICAS::2]) for row in self._rows)

    def in_flight(self, replica: int) -> float:
        return sum(row[_REPLICAS + 2 * replica] for row in self._rows)

    def answers(self, replica: int) -> float:
        return sum(row[_REPLICAS + 2 * replica + 1] for row in self._rows)

    def read(self) -> ServerTimings:
        cells, sums = self.cells, list(map(sum, zip(*self._rows, strict=True)))
        now = cells[ENDED_AT] or time.monotonic()
        counts = zip(_BUCKETS, sums[_LATENCIES:_REPLICAS], strict=True)
        latencies = {str(bucket): int(count) for bucket, count in counts if count}
        return ServerTimings(
            startup_s=(cells[READY_AT] or now) - (cells[BEGAN_AT] or now),
            serving_s=now - (cells[READY_AT] or now),
            busy_s=max(cells[BUSY_S], sums[_SLOT_S] / self._slots),  # samples can miss a brief use
            overlap_s=cells[OVERLAP_S],
            slot_s=sums[_SLOT_S],
            slots=self._slots,
            requests=sum(latencies.values()),
            prompt_tokens=int(sums[_PROMPT_TOKENS]),
            generated_tokens=int(sums[_GENERATED_TOKENS]),
            restarts=int(cells[RESTARTS]),
            latencies=latencies,
        )

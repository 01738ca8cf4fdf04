"""What a server did with its time, in figures that add up over workers."""

import math
import time

import msgspec

from fr_hpc.cells import Cells
from fr_hpc.servers.spec import ServerSpec

# Eight buckets to each doubling keep a percentile within 5% of the true figure.
_BUCKETS_PER_DOUBLING = 8
_BUCKETS = range(-14 * _BUCKETS_PER_DOUBLING, 14 * _BUCKETS_PER_DOUBLING)  # 0.06 ms to 4 hours

# A meter's first cells. The three moments are on the node's monotonic clock.
BEGAN_AT, READY_AT, ENDED_AT, BUSY_S, OVERLAP_S, RESTARTS, LATEST_API = _HEAD = range(7)
# Then comes a row for each client and replica. Its latency buckets are last.
_IN_FLIGHT, _ANSWERS, _SLOT_S, _PROMPT_TOKENS, _GENERATED_TOKENS, _LATENCIES = range(6)
_WIDTH = _LATENCIES + len(_BUCKETS)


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

    Each client writes only its own rows, so nothing needs a lock or a message.
    """

    def __init__(self, spec: ServerSpec, cells: Cells) -> None:
        self.cells, self._slots = cells, spec.slots
        self._rows = [cells[at : at + _WIDTH] for at in range(len(_HEAD), len(cells), _WIDTH)]
        self._at = [self._rows[replica :: spec.replicas] for replica in range(spec.replicas)]

    @staticmethod
    def size(spec: ServerSpec, clients: int) -> int:
        return len(_HEAD) + clients * spec.replicas * _WIDTH

    def count_sent(self, client: int, replica: int) -> None:
        self._at[replica][client][_IN_FLIGHT] += 1

    def count_ended(
        self, client: int, replica: int, seconds: float, tokens: tuple[int, int] | None
    ) -> None:
        """`tokens` are the prompt's and the generated ones, or None if no answer came."""
        row = self._at[replica][client]
        row[_IN_FLIGHT] -= 1
        row[_SLOT_S] += seconds
        if tokens:
            row[_ANSWERS] += 1
            row[_PROMPT_TOKENS] += tokens[0]
            row[_GENERATED_TOKENS] += tokens[1]
            bucket = round(math.log2(max(seconds, 1e-6)) * _BUCKETS_PER_DOUBLING) - _BUCKETS.start
            row[_LATENCIES + min(max(bucket, 0), len(_BUCKETS) - 1)] += 1

    def forget_requests(self, client: int) -> None:
        """Its process has died with them."""
        for rows in self._at:
            rows[client][_IN_FLIGHT] = 0

    @property
    def is_busy(self) -> bool:
        return any(row[_IN_FLIGHT] for row in self._rows)

    def in_flight(self, replica: int) -> float:
        return sum(row[_IN_FLIGHT] for row in self._at[replica])

    def answers(self, replica: int) -> float:
        return sum(row[_ANSWERS] for row in self._at[replica])

    def read(self) -> ServerTimings:
        cells, sums = self.cells, list(map(sum, zip(*self._rows, strict=True)))
        now = cells[ENDED_AT] or time.monotonic()
        counts = zip(_BUCKETS, sums[_LATENCIES:], strict=True)
        return ServerTimings(
            startup_s=(cells[READY_AT] or now) - (cells[BEGAN_AT] or now),
            serving_s=now - (cells[READY_AT] or now),
            busy_s=max(cells[BUSY_S], sums[_SLOT_S] / self._slots),  # samples can miss a brief use
            overlap_s=cells[OVERLAP_S],
            slot_s=sums[_SLOT_S],
            slots=self._slots,
            requests=int(sums[_ANSWERS]),
            prompt_tokens=int(sums[_PROMPT_TOKENS]),
            generated_tokens=int(sums[_GENERATED_TOKENS]),
            restarts=int(cells[RESTARTS]),
            latencies={str(bucket): int(count) for bucket, count in counts if count},
        )

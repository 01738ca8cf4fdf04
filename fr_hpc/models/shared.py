"""Where an embedded model runs: in this process, or as one copy for a worker's task processes.

The caller tokenises. Rows from concurrent callers, in any process, are run in common batches.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from fr_hpc.clock import BusyClock
from fr_hpc.models.batching import Batcher
from fr_hpc.models.weights import snapshot

ROWS_PER_BATCH = 256
# On a CPU, a copy for each core is quicker than one copy on all cores, but only a small model is
# worth that memory.
_LARGE_BYTES = 150_000_000


class Network(Protocol):
    """A model's weights on a device. It is made from a name, a device and any more arguments."""

    def prepare(self, rows: list[Any]) -> Any:
        """The work that needs no device. It runs while the device has the batch before."""

    def forward(self, batch: Any) -> Iterable[Any]:
        """An answer for each row, in order. Never called twice at once.

        The answers may be lazy, and wait for the device only when they are read.
        """


ModelKey = tuple[Callable[..., Network], tuple[Hashable, ...]]


class Owner(NamedTuple):
    """The process that holds the shared models, as a task process sees it."""

    call: Callable[[ModelKey, Sequence[Any]], Awaitable[list[Any]]]  # runs `serve` there
    loop: asyncio.AbstractEventLoop  # the one that carries the calls
    shares_all: bool  # even the small models on a CPU


_owner: Owner | None = None
_judges_gpus: tuple[str, ...] | None = None
_clock = BusyClock()
_copies: dict[ModelKey, "_Copy"] = {}
# transformers changes global state while it loads a model, so two threads must not load at once.
_loading = threading.RLock()


def share_through(owner: Owner | None) -> None:
    global _owner
    _owner = owner


def copy_judges_to(gpus: Sequence[str]) -> None:
    """A judge that names no device gets a copy on each of these, if they are several."""
    global _judges_gpus
    _judges_gpus = tuple(gpus) if len(gpus) > 1 else None


def has_owner() -> bool:
    """Whether another process holds the shared models."""
    return _owner is not None


async def serve(key: ModelKey, rows: Sequence[Any]) -> list[Any]:
    """Run rows on this process's copy of a network. With no rows, just load it."""
    copy = _copies.get(key) or await asyncio.to_thread(_copy_of, key)
    return await copy.batcher.run(rows)


def busy_s() -> float:
    """For how long some model in this process has had a batch."""
    return _clock.busy_s


def batches_under_way() -> frozenset[tuple[str, int]]:
    """For each model here that has work, its name and the number of batches that it has ended."""
    return frozenset(
        (str(key[1][0]), copy.ended) for key, copy in list(_copies.items()) if copy.clock.is_running
    )


class Runner:
    """Runs `network(name, device, *more)`, which is loaded on first use, wherever it belongs."""

    def __init__(
        self,
        network: Callable[..., Network],
        name: str,
        device: str | None,
        *more: Hashable,
        is_judge: bool = False,
    ) -> None:
        self._network, self._more, self._is_judge = network, more, is_judge
        self._name, self._device = name, device

    @cached_property
    def _key(self) -> ModelKey:
        devices = self._device or (_judges_gpus if self._is_judge else None)
        return self._network, (self._name, devices, *self._more)

    @cached_property
    def owner(self) -> Owner | None:
        """The other process that holds the model, if one does."""
        if _owner is None or _owner.shares_all or is_large(self._name):
            return _owner
        return None if resolve(self._device) == "cpu" else _owner

    def load(self) -> None:
        self.run_blocking([])

    async def run(self, rows: Sequence[Any]) -> list[Any]:
        return await (self.owner.call if self.owner else serve)(self._key, rows)

    def run_blocking(self, rows: Sequence[Any]) -> list[Any]:
        """For a caller in a thread of its own, which has gathered its batch already."""
        if self.owner and not _is_running(self.owner.loop):
            return asyncio.run_coroutine_threadsafe(self.run(rows), self.owner.loop).result()
        # On the owner's own loop, waiting for the answer would keep it from ever arriving.
        copy = _copy_of(self._key)
        return copy.run(list(rows)) if rows else []


def resolve(device: str | None) -> str:
    """The device itself, or for None, a GPU if there is one."""
    if device:
        return device
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


class _Copy:
    """A network, or one on each of several GPUs. A batch goes to the one that has the fewest."""

    def __init__(self, networks: list[Network]) -> None:
        self._networks = networks
        self.clock, self.ended = BusyClock(), 0
        self._devices = [threading.Lock() for _ in networks]
        self._batches, self._choosing = [0] * len(networks), threading.Lock()
        self._batchers: dict[int, Batcher[Any, Any]] = {}  # by process, as a fork keeps no threads

    @property
    def batcher(self) -> Batcher[Any, Any]:
        if (pid := os.getpid()) not in self._batchers:
            # While one thread has the device, the other prepares the next batch.
            threads = 2 * len(self._networks)
            self._batchers.setdefault(pid, Batcher(self.run, ROWS_PER_BATCH, threads))
        return self._batchers[pid]

    def run(self, rows: list[Any]) -> list[Any]:
        with self._choosing:
            chosen = self._batches.index(min(self._batches))
            self._batches[chosen] += 1
        try:
            batch = self._networks[chosen].prepare(rows)
            with _clock.running(), self.clock.running():
                with self._devices[chosen]:
                    answers = self._networks[chosen].forward(batch)
                return list(answers)  # may wait for a GPU, while the next batch is queued behind
        finally:
            with self._choosing:
                self._batches[chosen] -= 1
                self.ended += 1


def _copy_of(key: ModelKey) -> _Copy:
    if key not in _copies:
        with _loading:
            if key not in _copies:
                network, (name, device, *more) = key
                devices = device if isinstance(device, tuple) else [device]
                _copies[key] = _Copy([network(name, each, *more) for each in devices])
    return _copies[key]


def is_large(model: str) -> bool:
    """A model that has yet to be downloaded counts as large, so that one process fetches it."""
    folder = snapshot(model)
    kinds = (list(folder.rglob(kind)) for kind in ("*.safetensors", "*.bin")) if folder else ()
    files = next(filter(None, kinds), None)
    return not files or sum(file.stat().st_size for file in files) >= _LARGE_BYTES


def _is_running(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether this thread is the one that runs `loop`."""
    try:
        return asyncio.get_running_loop() is loop
    except RuntimeError:
        return False

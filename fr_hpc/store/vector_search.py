"""Candidates for the chunks nearest to each query: by matrix product, or the approximate index."""

import threading
from collections.abc import Sequence

import msgspec
import numpy as np

from fr_hpc.models import shared
from fr_hpc.store.arrays import Array, Vectors
from fr_hpc.store.best import Best
from fr_hpc.store.manifest import Manifest, StoreFolder
from fr_hpc.store.snapshot import Snapshot, View

_BLOCK_ROWS = 8192

_uploading = threading.Lock()


def nearest(
    snapshot: Snapshot, queries: Vectors, k: int, scope: Array | None, gpu: str | None
) -> Array:
    """A line of chunk numbers for each query that includes its nearest k. -1 is padding."""
    if scope is not None:
        best = Best(len(queries), k)
        for view, at in snapshot.split(scope):
            best.offer(queries @ view.segment.vectors[scope[at] - view.first].T, scope[at])
        return best.rows
    if index := snapshot.approximate:
        rows = index.candidates(queries, k)
        rows[np.isin(rows, snapshot.dead_rows)] = -1
        # Deletions, or a very large k, can leave too few.
        short = np.count_nonzero(rows >= 0, axis=1) < k
        if short.any():
            rows[short, :k] = _on_cpu(snapshot.views[: index.parts], queries[short], k)
            rows[short, k:] = -1
        return np.hstack([rows, _on_cpu(snapshot.views[index.parts :], queries, k)])
    if gpu and (found := _on_gpu(snapshot, queries, k, gpu)) is not None:
        return found
    return _on_cpu(snapshot.views, queries, k)


def _on_gpu(snapshot: Snapshot, queries: Vectors, k: int, device: str) -> Array | None:
    """None if the vectors don't fit. Task processes share one copy, as they do of a model."""
    if not shared.has_owner():
        return _in_half_precision(snapshot.views, queries, k, device)
    manifest = msgspec.json.encode(snapshot.manifest)
    runner = shared.Runner(_SharedVectors, str(snapshot.folder.path), device, manifest)
    rows: Array | None = runner.run_blocking([(queries, k)])[0]
    return rows


class _SharedVectors:
    """A store's vectors as a `Network`. A row is a batch of queries, and their k."""

    def __init__(self, path: str, device: str, manifest: bytes) -> None:
        self._views = Snapshot(
            StoreFolder(path), msgspec.json.decode(manifest, type=Manifest)
        ).views
        self._device = device

    def prepare(self, rows: list[tuple[Vectors, int]]) -> list[tuple[Vectors, int]]:
        return rows

    def forward(self, batch: list[tuple[Vectors, int]]) -> list[Array | None]:
        return [_in_half_precision(self._views, *row, self._device) for row in batch]


def _on_cpu(views: Sequence[View], queries: Vectors, k: int) -> Array:
    best = Best(len(queries), k)
    for view in views:
        dead = view.dead_rows
        for start in range(0, view.segment.chunks, _BLOCK_ROWS):
            scores = queries @ view.segment.vectors[start : start + _BLOCK_ROWS].T
            end = start + scores.shape[1]
            scores[:, dead[(start <= dead) & (dead < end)] - start] = -np.inf
            best.offer(scores, view.first + np.arange(start, end))
    return best.rows


def _upload(views: Sequence[View], device: str) -> bool:
    """Keep the vectors on the GPU, unless they would crowd the models that share it."""
    import torch

    with _uploading:
        segments = [view.segment for view in views if device not in view.segment.on_gpus]
        needed_bytes = sum(segment.vectors.size * 2 for segment in segments)
        if segments and needed_bytes > torch.cuda.mem_get_info(device)[0] / 2:
            return False
        for segment in segments:
            segment.on_gpus[device] = torch.tensor(segment.vectors, dtype=torch.half, device=device)
    return True


def _in_half_precision(
    views: Sequence[View], queries: Vectors, k: int, device: str
) -> Array | None:
    import torch

    if not _upload(views, device):
        return None
    # Rounding can reorder near ties, so take spares. The caller scores them in full precision.
    wanted = 2 * k + 16
    on_device = torch.tensor(queries, dtype=torch.half, device=device)
    scores, rows = [], []
    for view in views:
        block = on_device @ view.segment.on_gpus[device].T
        if view.deleted:
            block[:, torch.tensor(view.dead_rows, device=device)] = -torch.inf
        top = block.topk(min(wanted, view.part.chunks))
        scores.append(top.values)
        rows.append(top.indices + view.first)
    merged = torch.cat(scores, 1)
    kept = merged.topk(min(wanted, merged.shape[1])).indices
    return np.asarray(torch.cat(rows, 1).gather(1, kept).cpu())

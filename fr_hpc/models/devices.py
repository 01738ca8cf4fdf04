"""What every embedded model needs of its device."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from fr_hpc.models import gpus

log = logging.getLogger(__name__)

_passes: list[bool] = []  # under way, each with the program's own setting
_counting = threading.Lock()


def why_gpu_is_unusable() -> str | None:
    """The fault and its cure, where this process was given a GPU that torch can't use."""
    if not gpus.allocation():
        return None
    import torch

    if torch.cuda.is_available():
        return None
    if not (driver := gpus.driver()):
        return "No NVIDIA driver answers for the GPU. Use a node on which `nvidia-smi` works"
    return f"torch {torch.__version__} can't use the GPU. Install a CUDA build that suits {driver}"


@cache
def warn_of_unusable_gpu() -> None:
    if fault := why_gpu_is_unusable():
        log.warning("%s. Until then the models run on the CPU.", fault)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """For one pass through a model.

    On an H100, torch tries cuDNN's attention first (sdp_utils.cpp). That builds a plan for each new
    shape, which takes longer than the pass, and nearly all of our shapes are new. The setting is
    the whole process's, so the last of the passes that overlap gives the program its own back.
    """
    from torch.backends import cuda

    with _counting:
        _passes.append(_passes[0] if _passes else cuda.cudnn_sdp_enabled())
        cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        with _counting:
            own = _passes.pop()
            if not _passes:
                cuda.enable_cudnn_sdp(own)

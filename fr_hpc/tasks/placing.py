"""The one rule for where a worker's embedded models run, be they judges or embedders."""

from fr_hpc.errors import BackendError
from fr_hpc.models import gpus, shared
from fr_hpc.models.devices import why_gpu_is_unusable
from fr_hpc.runs.job import Job
from fr_hpc.servers import node


def place(
    job: Job, device: str | None = None, key: str | None = None, *, has_judge: bool = False
) -> str | None:
    """The device for them, where the job's `key` asks for `device`. None takes a GPU if it can.

    Call it only if there is a model to load, and in a thread, as it may import torch.
    """
    if device == "cpu":
        return device
    if holders := node.holders_of(device, job.servers):
        if has_judge:
            raise BackendError(
                f"The judge would share a GPU with server '{holders[0]}'. Set {key} to another, "
                f'or to "cpu". {node.SHARE_GPU}'
            )
        return "cpu"  # An embedder of queries alone is quick enough there.
    # The models would fall to the CPU, while the job pays for its GPU.
    if job.resources.gpus and (fault := why_gpu_is_unusable()):
        other = f'{key} = "cpu"' if key else "resources.gpus = 0"
        raise BackendError(f"{fault}, or set {other}.")
    if has_judge and device is None:
        count = min(job.resources.gpus, len(gpus.allocation()))
        taken = {position for spec in job.servers.values() for position in spec.positions(count)}
        shared.copy_judges_to([f"cuda:{n}" for n in range(count) if n not in taken])
    return device

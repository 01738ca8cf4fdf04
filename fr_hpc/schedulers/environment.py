"""The environment that a new job inherits: the user's, without what a parent job added."""

import json
import os

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
# Holds what the local scheduler replaced, so that a job it runs can hand on the whole machine.
REPLACED = "FRHPC_REPLACED"

_OF_A_CLUSTER_JOB = (
    # Slurm: a stale SLURM_MEM_PER_CPU breaks srun, and the others change what commands do.
    *("SLURM_", "SLURMD_", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_", "SUBMITIT_"),
    # LSF keeps settings under LSB_ too, so only the job's own are named.
    *("LSB_JOB", "LSB_BATCH_JID", "LSB_HOSTS", "LSB_MCPU_HOSTS", "LSB_DJOB_", "LSB_QUEUE"),
    *("LSB_OUTPUTFILE", "LSB_ERRORFILE", "LSB_RESTART", "LSB_AFFINITY_", "LS_JOBPID", "LS_SUBCWD"),
    *("CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES", "CUDA_MPS_"),
)
_OF_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


def own_environment() -> dict[str, str]:
    """This process's environment as it was before frhpc made a job of it."""
    replaced: dict[str, str | None] = json.loads(os.environ.get(REPLACED, "{}"))
    return {
        name: value
        for name, value in {**os.environ, **replaced}.items()
        if value is not None and not name.startswith("FRHPC_")
    }


def cluster_environment() -> dict[str, str]:
    """The environment for a cluster's commands, and so for the jobs that they submit."""
    environment = {
        name: value
        for name, value in own_environment().items()
        if name in _OF_THE_CLUSTER or not name.startswith(_OF_A_CLUSTER_JOB)
    }
    # Sites give each job a temporary folder named after it, and remove that when it ends.
    parent = os.environ.get("SLURM_JOB_ID") or os.environ.get("LSB_JOBID")
    if parent and parent in environment.get("TMPDIR", ""):
        del environment["TMPDIR"]
    return environment

"""The environment that a new job inherits: the user's, without what frhpc added for its parent."""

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


def own_environment() -> dict[str, str]:
    """This process's environment as it was before frhpc made a job of it."""
    replaced: dict[str, str | None] = json.loads(os.environ.get(REPLACED, "{}"))
    return {
        name: value
        for name, value in {**os.environ, **replaced}.items()
        if value is not None and not name.startswith("FRHPC_")
    }

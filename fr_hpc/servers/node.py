"""What a GPU server needs of its node, and the cure where the node lacks it.

The server's environment is only read. Importing its torch can take minutes on a shared disk.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from fr_hpc.models import gpus
from fr_hpc.servers.spec import ServerSpec

SHARE_GPU = (
    "A GPU in exclusive-process mode takes one process. Give each server a GPU of its own (`gpus`, "
    'resources.gpus), or ask for shared ones: on LSF, gpu_mode = "shared" in the site profile.'
)
_NEW_DRIVER = (
    "Ask for nodes with a newer driver (`nvidia-smi` shows the newest CUDA that it runs), or "
    "install a build for the driver's CUDA in the server's `env`."
)
_HEADERS = (
    "Triton compiles against Python.h. Build the server's `env` from a Python that brings its "
    "headers and that the nodes see, such as conda's or uv's, or have python3-devel installed."
)
_COMPILER = "Triton needs a C compiler. Load gcc's module in the site's `setup`, or set CC."
_CURES = {
    r"busy or unavailable|DevicesUnavailable": SHARE_GPU,
    r"driver on your system is too old|driver version is insufficient": _NEW_DRIVER,
    r"Python\.h": _HEADERS,
    r"Failed to find C compiler": _COMPILER,
}

NO_NODE_WOULD_DO = "Another node would do no better: correct its `args`, `model` or `env`."
# How argparse, click, Go's flags, llama.cpp, Python, Hugging Face and pydantic refuse a start.
_JOBS_FAULT = re.compile(
    r"error: (unrecognized arguments|argument |the following arguments are required|invalid arg)"
    r"|No such option|unknown (shorthand )?flag|flag provided but not defined"
    r"|No module named|can't open file|ValidationError|LocalEntryNotFound|RepositoryNotFound"
    r"|is not a local folder|Invalid repository ID|failed to open GGUF file"
)
_NODES_FAULT = re.compile(
    r"(?i)CUDA (error|driver|unknown|out of)|libcuda|NVMLError|NCCL error|ECC error|no CUDA GPUs"
    r"|infer device type|Stale file handle|Input/output error|No space left|Cannot allocate memory"
)


def is_jobs_fault(log: str) -> bool:
    """Whether a server that exited at its start would do so on any node.

    Only lines that aren't warnings count, since libraries warn of optional modules that they lack.
    """
    errors = "\n".join(line for line in log.splitlines() if not re.search("(?i)warn", line))
    return bool(_JOBS_FAULT.search(errors)) and not (_NODES_FAULT.search(log) or cure_in(log))


def cure_in(log: str) -> str | None:
    """The cure for what a server's log complains of, where we know one."""
    return next((cure for words, cure in _CURES.items() if re.search(words, log)), None)


def exclusive_gpus(specs: Mapping[str, ServerSpec]) -> dict[int, list[str]]:
    """The positions that only one process may use, each with the servers that are placed there."""
    entries = gpus.allocation() if specs else []
    placed = {
        position: [name for name, spec in specs.items() if position in spec.positions(len(entries))]
        for position, entry in enumerate(entries)
        if _is_exclusive(entry)
    }
    return {position: names for position, names in placed.items() if names}


def holders_of(device: str | None, specs: Mapping[str, ServerSpec]) -> list[str]:
    """The servers that keep every other process off a torch device. None is the first GPU."""
    position = re.fullmatch(r"cuda(?::(\d+))?", device or "cuda")
    return exclusive_gpus(specs).get(int(position[1] or 0), []) if position else []


def _is_exclusive(entry: str) -> bool:
    if (gpu := gpus.identify(entry)) is None:
        return False
    library = gpus.nvml()
    try:
        if library.nvmlDeviceGetComputeMode(gpu.handle) != 3:  # EXCLUSIVE_PROCESS
            return False
    except (library.NVMLError, AttributeError):  # a MIG instance has no mode
        return False
    # Under MPS one daemon holds the GPU, for any number of processes.
    names = (process.info["name"] or "" for process in psutil.process_iter(["name"]))
    return not any(name.startswith("nvidia-cuda-mps") for name in names)


def problems(spec: ServerSpec, program: str) -> Iterator[str]:
    """What this node lacks to run a server's `program` on a GPU."""
    if not (cuda := spec.server_kind.triton_cuda) or spec.wrapper:  # a container brings its own
        return
    prefix = Path(program).parents[1]
    for version in prefix.glob("lib/python3*/site-packages/torch/version.py"):
        if built_for := re.search(r"^cuda\b.*= ['\"](\d+)\.", version.read_text(), re.MULTILINE):
            cuda = int(built_for[1])
    # A driver runs every CUDA of its own major version.
    if (library := gpus.nvml()) and library.nvmlSystemGetCudaDriverVersion() // 1000 < cuda:
        yield f"It is built for CUDA {cuda}, and this node has {gpus.driver()}. {_NEW_DRIVER}"
    variables = os.environ | {k: os.path.expandvars(v) for k, v in spec.variable_texts.items()}
    path = os.pathsep.join([str(prefix / "bin"), variables.get("PATH", os.defpath)])
    compilers = variables.get("CC", "").split()[:1] or ["gcc", "clang"]
    if not any(shutil.which(compiler, path=path) for compiler in compilers):
        yield f"This node has no {' or '.join(compilers)}. {_COMPILER}"
    if missing := _missing_of_python(prefix / "bin/python3", variables.get("CPATH", "")):
        yield f"This node lacks {missing}. {_HEADERS}"


def _missing_of_python(link: Path, more_headers: str) -> str | None:
    """A venv only links to the Python that it was made from, which may be the login node's own."""
    if not link.is_symlink():
        return None
    python = link.resolve()
    if not python.exists():
        return f"{python}, which {link.parents[1]} was made from"
    folders = list(python.parents[1].glob(f"include/{python.name}*"))
    folders += map(Path, filter(None, more_headers.split(os.pathsep)))
    has_header = any((folder / "Python.h").exists() for folder in folders)
    return None if has_header else f"Python.h for {python}"

"""Model weights in the Hugging Face cache. Only `stage` uses the network.

A model is a folder, a repository's name, or `name@revision`.
"""

import hashlib
import os
import pickle
import zipfile
from pathlib import Path
from typing import Any

import orjson

from fr_hpc.errors import BackendError, SettingsError
from fr_hpc.models.digests import digest_of_file

_WEIGHTS = ("*.safetensors", "*.bin", "*.gguf")
_OTHER_FORMATS = [
    *("*.h5", "*.msgpack", "*.ot", "*.onnx", "*.onnx_data", "*.tflite", "*.pth"),
    *("onnx/*", "openvino/*", "coreml/*", "original/*", "metal/*", "runs/*"),
]


def cache_folder() -> Path:
    """Where huggingface_hub keeps models, found without the cost of importing it."""
    get = os.environ.get
    home = get("HF_HOME") or f"{get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = get("HF_HUB_CACHE") or get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(cache)).expanduser()


def _repositories(name: str) -> list[str]:
    # sentence-transformers reads a bare name as one of its own.
    return [name] if "/" in name else [f"sentence-transformers/{name}", name]


def snapshot(model: str) -> Path | None:
    """The model's local folder, complete or not."""
    if Path(model).exists():
        return Path(model)
    name, _, wanted = model.partition("@")
    for repository in _repositories(name):
        root = cache_folder() / f"models--{repository.replace('/', '--')}"
        reference = root / "refs" / (wanted or "main")
        commit = reference.read_text().strip() if reference.is_file() else wanted
        if commit and (root / "snapshots" / commit).is_dir():
            return root / "snapshots" / commit
    return None


def revision(model: str) -> str | None:
    """The commit of the cached copy. A folder of the user's own has none."""
    folder = None if Path(model).exists() else snapshot(model)
    return folder.name if folder else None


def version(model: str) -> str | None:
    """The commit, or a digest of a folder or file of the user's own. None where it isn't here."""
    if not (path := Path(model)).exists():
        return revision(model)
    if path.is_file():
        return digest_of_file(path)
    # A trainer's checkpoints and notes lie beside the weights. sentence-transformers keeps the
    # parts of a model in numbered folders.
    files = sorted({*path.glob("[!.]*"), *path.glob("[0-9]*_*/**/*")})
    parts = [
        f"{file.relative_to(path)} {digest_of_file(file)}"
        for file in files
        if file.is_file() and file.suffix not in (".md", ".log") and file.stem != "optimizer"
    ]
    if (base := _base_of(path)) and base != model:
        parts.append(f"{version(base)}")
    return hashlib.sha256(os.fsencode("\n".join(parts))).hexdigest()


def is_staged(model: str) -> bool:
    """Whether the model, and the base model that it adapts, load without the network."""
    folder = snapshot(model)
    if folder is None or not (folder.is_file() or _has_weights(folder)):
        return False
    if (base := _base_of(folder)) is None:
        return True
    return is_staged(base) if _is_adapter(folder) else snapshot(base) is not None


def _has_weights(folder: Path) -> bool:
    for index in folder.glob("model.safetensors.index.json"):
        shards = set(orjson.loads(index.read_bytes())["weight_map"].values())
        return all((folder / shard).exists() for shard in shards)
    patterns = (*_WEIGHTS, "0_*/*.safetensors")
    return any(file.exists() for pattern in patterns for file in folder.glob(pattern))


def _is_adapter(folder: Path) -> bool:
    return (folder / "adapter_config.json").exists()


def _base_of(folder: Path) -> str | None:
    """The model under an adapter, or the one whose tokenizer a full kev checkpoint borrows."""
    head = _read_head(folder / "head.pt")
    if base := head.get("base"):
        return f"{base}@{head['base_revision']}" if head.get("base_revision") else str(base)
    if _is_adapter(folder):
        config = orjson.loads((folder / "adapter_config.json").read_bytes())
        return config.get("base_model_name_or_path") or None
    return None


class _Inert(dict[Any, Any]):
    """Stands in for every class and function that a pickle names, so that none is run."""

    def __init__(self, *_: Any, **__: Any) -> None: ...

    def __setstate__(self, _: Any) -> None: ...


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Inert

    def persistent_load(self, _: Any) -> None:
        """A tensor's data."""


def _read_head(checkpoint: Path) -> dict[str, Any]:
    """The top level of kev's head.pt. The training arguments within it repeat some of its keys."""
    if not zipfile.is_zipfile(checkpoint):
        return {}
    with zipfile.ZipFile(checkpoint) as archive:
        for name in archive.namelist():
            if name.endswith("data.pkl"):
                head = _PlainUnpickler(archive.open(name)).load()
                return head if isinstance(head, dict) else {}
    return {}


def stage(model: str, *, with_weights: bool = True) -> str:
    """Download what is missing of a model and its base. Returns its commit, or its folder.

    A staged model stays at its commit, so that a later round never meets other weights.
    """
    if model.startswith(("/", ".")) and not Path(model).exists():
        raise SettingsError(f"The model {model} does not exist. Correct the path.")
    if not Path(model).exists() and not is_staged(model):
        _download(model, with_weights)
    folder = snapshot(model)
    if folder is None or (with_weights and not (folder.is_file() or _has_weights(folder))):
        raise SettingsError(f"{model} holds no complete weights ({', '.join(_WEIGHTS)}).")
    if with_weights and (base := _base_of(folder)):
        stage(base, with_weights=_is_adapter(folder))
    return revision(model) or str(folder)


def _download(model: str, with_weights: bool) -> None:
    import huggingface_hub as hub

    name, _, wanted = model.partition("@")
    for repository in _repositories(name):
        try:
            files = hub.list_repo_files(repository, revision=wanted or None)
            skipped = [*_OTHER_FORMATS, *(() if with_weights else _WEIGHTS)]
            if any(file.endswith(".safetensors") for file in files):
                skipped += ["*.bin", "*.gguf", "consolidated*"]
            hub.snapshot_download(
                repository,
                revision=wanted or None,
                ignore_patterns=skipped,
                cache_dir=cache_folder(),
            )
            return
        except Exception as error:  # the hub's and its HTTP library's errors share no base
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
    raise BackendError(
        f"Can't download {model}: {reason}\nCheck the name, use a node with internet and without "
        "HF_HUB_OFFLINE, and for a gated model run `hf auth login` first."
    )

"""Texts as unit vectors, by a sentence-transformers model that is loaded on first use."""

import logging
import re
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from copy import deepcopy
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fr_hpc.cores import usable_cores, within_thread_limit
from fr_hpc.errors import BackendError
from fr_hpc.models import weights
from fr_hpc.models.devices import warn_of_unusable_gpu, without_cudnn_attention
from fr_hpc.models.loading import load_weights
from fr_hpc.models.shared import Runner, resolve
from fr_hpc.models.special_tokens import defuse, defuser_for
from fr_hpc.store.arrays import Vectors
from fr_hpc.store.manifest import DEFAULT_MODEL

log = logging.getLogger(__name__)

Role = Literal["query", "passage", "chunk"]  # a chunk is a passage that goes into a store

# Query and passage prompts that these families' model cards ask for, but their files don't declare.
_UNDECLARED_PROMPTS = {
    r"e5-(small|base|large)(-v2)?$": ("query: ", "passage: "),
    r"bge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", ""),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
}
_UNRELATED_TEXTS = (
    "The ferry leaves the harbour twice a day in summer.",
    "Enzymes lower the activation energy of a reaction.",
    "Parliament rejected the budget after a long debate.",
    "Knead the dough until it is smooth, then let it rise.",
    "The compiler reports a type error in this function.",
    "Her second novel won several literary prizes.",
    "Interest on the loan is charged monthly.",
    "The goalkeeper saved a penalty in extra time.",
)
# A claim is searched for again when its own sources don't support it.
_REMEMBERED_QUERIES = 8192

_models: dict[tuple[str, str | None], Any] = {}
# Held while a model loads or runs: its tokenizer is not thread-safe, and one batch fills the cores.
_busy = threading.RLock()


def folder_digest(model: str) -> str | None:
    """Of a model that is a folder, whose weights may be replaced under the same name."""
    return weights.version(model) if Path(model).is_dir() else None


def full_name(model: str) -> str:
    """One spelling for each model, which means the same from any working directory."""
    folder = Path(model).expanduser()
    if folder.is_absolute() or folder.is_dir():
        return str(folder.absolute())
    # sentence-transformers looks among its own models for a name without an owner.
    return model if "/" in model else f"sentence-transformers/{model}"


class Embedder:
    """`model` is a name on the Hugging Face hub, or a folder. A process holds one copy at most."""

    def __init__(self, model: str = DEFAULT_MODEL, device: str | None = None) -> None:
        self.model = full_name(model)
        self.device = device
        self._runner = Runner(_Encoder, self.model, device)
        self._remembered: dict[str, Vectors] = {}

    def load(self) -> Any:
        """Load the model now. Returns it, unless another process holds it."""
        self._runner.load()
        return None if self._runner.owner else self._local

    def encode(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """One unit row for each text. Some models embed a `query` differently from a passage."""
        if not texts:
            return np.empty((0, self._local.get_embedding_dimension()), np.float32)
        if not query:
            return np.array(self._runner.run_blocking([("passage", text) for text in texts]))
        if len(self._remembered) > _REMEMBERED_QUERIES:
            self._remembered = {}
        known = self._remembered
        if new := [("query", text) for text in dict.fromkeys(texts) if text not in known]:
            vectors = self._runner.run_blocking(new)
            known.update({text: vector for (_, text), vector in zip(new, vectors, strict=True)})
        return np.array([known[text] for text in texts])

    def encode_chunks(self, texts: Sequence[str]) -> Vectors:
        """As `encode` does for passages, but in int8 where that is quicker and as good."""
        rows = self._runner.run_blocking([("chunk", text) for text in texts])
        return np.array(rows) if rows else self.encode([])

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        if not texts:
            return []
        with _busy:
            encoded = self._local.tokenizer(_valid(texts), add_special_tokens=False, verbose=False)
        return [len(ids) for ids in encoded["input_ids"]]

    @cached_property
    def unrelated_cosine(self) -> float:
        """Where this model puts texts with nothing in common: near 0 for some, 0.7 for others."""
        cosines = self.encode(_UNRELATED_TEXTS, query=True) @ self.encode(_UNRELATED_TEXTS).T
        mean = (cosines.sum() - cosines.trace()) / (cosines.size - len(cosines))
        return min(max(float(mean), 0.0), 0.99)

    @cached_property
    def window_tokens(self) -> int:
        """How much of a passage the model reads, after its prompt and special tokens."""
        model = self._local
        prompts = self.count_tokens([prompt or "" for prompt in model.prompts.values()])
        return int(model.max_seq_length) - max(prompts, default=0) - 2

    @property
    def gpu(self) -> str | None:
        """The CUDA device that the model runs on, if it does."""
        device = resolve(self.device) if self._runner.owner else str(self._local.device)
        return device if device.startswith("cuda") else None

    @property
    def _local(self) -> Any:
        return _model(self.model, self.device)


class _Encoder:
    """The model as a `Network`. A row is a text's role, and the text."""

    def __init__(self, name: str, device: str | None) -> None:
        self._name, self._device = name, device
        tokenizer = getattr(_model(name, device), "tokenizer", None)
        backend = getattr(tokenizer, "backend_tokenizer", None)
        self._defuse = defuser_for(backend) if backend else defuse

    def prepare(self, rows: list[tuple[Role, str]]) -> list[tuple[Role, str]]:
        return [(role, self._defuse(text)) for role, text in rows]

    def forward(self, batch: list[tuple[Role, str]]) -> list[Vectors]:
        with _busy:
            return [
                vector
                for role, rows in groupby(batch, itemgetter(0))
                for vector in self._encode(_valid([text for _, text in rows]), role)
            ]

    def _encode(self, texts: list[str], role: Role) -> Vectors:
        model = _model(self._name, self._device)
        # Only this model is known to search as well with chunks that were embedded in int8.
        if role == "chunk" and self._name == DEFAULT_MODEL and model.device.type == "cpu":
            model = self._in_int8
        vectors = _vectors(model, texts, role)
        if model.device.type == "cuda" and not np.isfinite(vectors).all():
            log.warning("%s overflows in fp16, so it runs in fp32 from here on.", self._name)
            vectors = _vectors(model.float(), texts, role)
        if not np.isfinite(vectors).all():
            raise BackendError(f"{self._name} gave vectors that are not finite on {model.device}.")
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors

    @cached_property
    def _in_int8(self) -> Any:
        from fr_hpc.models import int8

        model = _model(self._name, self._device)
        if int8.runs_here():
            int8.quantise((model := deepcopy(model))[0].auto_model.encoder)
        return model


def _vectors(model: Any, texts: list[str], role: Role) -> Vectors:
    encode = model.encode_query if role == "query" else model.encode_document
    is_cpu = model.device.type == "cpu"
    # On a CPU a batch should fit the cores' caches, and queries are much shorter than passages.
    size = 256 if not is_cpu else 64 if role == "query" else 4 * within_thread_limit(usable_cores())
    with nullcontext() if is_cpu else without_cudnn_attention():
        return np.array(encode(texts, batch_size=size, show_progress_bar=False), np.float32)


def _model(name: str, device: str | None) -> Any:
    if (name, device) not in _models:
        with _busy:
            if (name, device) not in _models:
                _models[name, device] = _load(name, device)
    return _models[name, device]


def _valid(texts: Sequence[str]) -> list[str]:
    """JSON can carry half of a surrogate pair, which tokenizers refuse. It becomes "?"."""
    return [text.encode(errors="replace").decode() for text in texts]


def _load(name: str, device: str | None) -> Any:
    from sentence_transformers import SentenceTransformer

    if device is None:
        warn_of_unusable_gpu()
    read = partial(SentenceTransformer, name, device=device)
    model = load_weights(read, f"the embedding model '{name}'")
    if not any(model.prompts.values()):
        for family, (query, passage) in _UNDECLARED_PROMPTS.items():
            if re.search(family, name.rstrip("/"), re.IGNORECASE):
                model.prompts = {"query": query, "document": passage}
    return model.half() if model.device.type == "cuda" else model.float()

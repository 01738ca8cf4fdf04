"""A cross-encoder for natural language inference (NLI), which scores pairs."""

import re
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from fr_hpc.errors import BackendError, RequestError, SettingsError
from fr_hpc.models.loading import load_weights
from fr_hpc.validation.roles import Pair, Probabilities

TOKENS_PER_PASS = {"cpu": 512, "gpu": 32_768}
MOST_TOKENS = 512  # NLI models are trained on short pairs, whatever their files allow
LEAST_PASSAGE_TOKENS = 64

# How models spell supports, contradicts and unrelated.
_LABELS = ("entail|support", "contradict|refute", "neutral|unrelated|not.enough|nei$")
_SURROGATE = re.compile("[\ud800-\udfff]")

_models: dict[tuple[str, str | None], "NLIModel"] = {}
_loading = threading.Lock()


def shared_model(name: str, device: str | None = None) -> "NLIModel":
    """A process holds one copy of a model, loaded on first use."""
    with _loading:
        if (name, device) not in _models:
            _models[name, device] = NLIModel(name, device)
        return _models[name, device]


class NLIModel:
    def __init__(self, name: str, device: str | None) -> None:
        self.name = name
        self._tokenizer, self._network = _load(name, device)
        skip_distant_positions(self._network)
        self._columns = label_columns(name, self._network.config.id2label)
        self._most_tokens = min(self._tokenizer.model_max_length, MOST_TOKENS)
        self._busy = threading.Lock()  # The tokenizer is not thread-safe.

    def predict(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        """A passage that is too long is read in windows, and the most decided one answers."""
        with self._busy:
            windows = [(n, row) for n, pair in enumerate(pairs) for row in self._windows(pair)]
            windows.sort(key=lambda window: -len(window[1]["input_ids"]))
            answers: dict[int, Probabilities] = {}
            budget = TOKENS_PER_PASS["cpu" if self._network.device.type == "cpu" else "gpu"]
            while windows:
                count = max(1, budget // len(windows[0][1]["input_ids"]))
                numbers, rows = zip(*windows[:count], strict=True)
                for number, answer in zip(numbers, self._pass(rows), strict=True):
                    if number not in answers or answer.unrelated < answers[number].unrelated:
                        answers[number] = answer
                del windows[:count]
        return [answers[number] for number in range(len(pairs))]

    def _windows(self, pair: Pair) -> Iterator[dict[str, list[int]]]:
        passage, claim = (_SURROGATE.sub("?", text) for text in pair)
        row = self._encode(passage, claim)
        if len(row["input_ids"]) <= self._most_tokens:
            yield row
            return
        claim_tokens = len(self._encode("", claim)["input_ids"])
        if claim_tokens > self._most_tokens - LEAST_PASSAGE_TOKENS:
            raise RequestError(
                f"A claim of {claim_tokens} tokens is too long for {self.name}, which reads "
                f'{self._most_tokens} with the evidence: "{claim[:60]}...". Split it, or use an '
                "LLM to extract the claims."
            )
        # Halves that overlap by a fifth, so that no statement is lost at the cut.
        length = len(passage) * 3 // 5
        yield from self._windows(Pair(passage[:length], claim))
        yield from self._windows(Pair(passage[-length:], claim))

    def _encode(self, passage: str, claim: str) -> dict[str, list[int]]:
        # Without split_special_tokens, "[SEP]" in a text would act as the model's own separator.
        options = {"truncation": False, "verbose": False, "split_special_tokens": True}
        return dict(self._tokenizer(passage, claim, **options))

    def _pass(self, rows: Sequence[dict[str, list[int]]]) -> list[Probabilities]:
        import torch

        try:
            batch = self._tokenizer.pad(list(rows), return_tensors="pt").to(self._network.device)
            with torch.inference_mode():
                logits = self._network(**batch).logits.double().cpu()
        except RuntimeError as error:
            raise BackendError(f"{self.name} failed on {self._network.device}: {error}") from error
        return [Probabilities(*row) for row in logits.softmax(-1)[:, self._columns].tolist()]


def label_columns(name: str, labels: dict[int, str]) -> list[int]:
    """Which of the model's outputs mean supports, contradicts and unrelated."""
    columns = [
        int(column)
        for spelling in _LABELS
        for column, label in labels.items()
        if re.match(spelling, label, re.IGNORECASE)
    ]
    if len(labels) != 3 or sorted(columns) != [0, 1, 2]:
        raise SettingsError(
            f"nli_model: '{name}' has the labels {', '.join(labels.values())}. The judge needs a "
            "model whose three labels are entailment, contradiction and neutral."
        )
    return columns


def skip_distant_positions(network: Any) -> None:
    """Spare DeBERTa the relative positions that its input is too short to use.

    Each layer projects and attends to all 512 of them, which is a quarter of the work on short
    pairs. The output stays the same, and other networks are left alone.
    """

    def narrow(reach: int, layer: Any, args: Any, options: dict[str, Any]) -> None:
        layer.pos_ebd_size = reach
        table = options.get("rel_embeddings")
        if args and table is not None and len(table) == 2 * reach:
            layer.pos_ebd_size = used = min(reach, args[0].shape[1])
            options["rel_embeddings"] = table[reach - used : reach + used]

    for layer in network.modules():
        if reach := getattr(layer, "pos_ebd_size", 0):
            layer.register_forward_pre_hook(partial(narrow, reach), with_kwargs=True)


def _load(name: str, device: str | None) -> tuple[Any, Any]:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    def read(**options: Any) -> tuple[Any, Any]:
        network = AutoModelForSequenceClassification.from_pretrained(name, dtype=dtype, **options)
        return AutoTokenizer.from_pretrained(name, **options), network.to(device).eval()

    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    # Some models are saved in half precision, which a CPU runs many times more slowly.
    dtype = torch.float16 if device.startswith("cuda") else torch.float32
    return load_weights(read, f"the NLI model '{name}' on {device}")

"""A classifier's weights on a device: rows of token ids in, probabilities out."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fr_hpc.errors import BackendError, SettingsError
from fr_hpc.models.devices import warn_of_unusable_gpu, without_cudnn_attention
from fr_hpc.models.loading import load_weights, pretrained
from fr_hpc.models.shared import resolve

log = logging.getLogger(__name__)

TokenRow = NDArray[np.int32]  # two lines: the tokens' ids, and which text of a pair each belongs to

GPU_TOKENS_PER_PASS = 32_768
# A CPU is quickest while the activations fit in its cache, so a narrow model gets more tokens.
CPU_VALUES_PER_PASS = 2**19
CPU_TOKENS_PER_PASS = range(512, 8192)
# A GPU's matrix units and its attention kernels want lengths in multiples of this.
GPU_LENGTH_STEP = 8
# A pass ends where padding would add more than this share, and more than another pass costs.
MOST_PADDING, PADDING_WORTH_A_PASS = 0.11, 192
_DTYPES = {"fp16": "float16", "bf16": "bfloat16"}


class Pass(NamedTuple):
    """Rows that go through the network together, longest first."""

    places: list[int]  # in the batch
    lengths: list[int]
    tokens: Any  # ids, segments and mask, padded to one length

    def halves(self, width: Callable[[int], int]) -> Iterator["Pass"]:
        middle = len(self.places) // 2
        for part in (slice(middle), slice(middle, None)):
            lengths = self.lengths[part]
            yield Pass(self.places[part], lengths, self.tokens[:, part, : width(lengths[0])])


class Classifier:
    """A sequence classifier. A subclass with another head overrides `read` and `logits`."""

    architecture = "AutoModelForSequenceClassification"  # in transformers
    gpu_precision = "fp16"

    def __init__(self, name: str, device: str | None, precision: str = "auto") -> None:
        import torch

        from fr_hpc.models import int8

        if device is None:
            warn_of_unusable_gpu()
        self.name, self.device = name, resolve(device)
        self._is_gpu = self.device.startswith("cuda")
        if precision == "int8" and self.device != "cpu":
            raise SettingsError(
                f'precision = "int8" is for a CPU, and {name} runs on {self.device}. '
                'Remove it, or set device = "cpu".'
            )
        if precision == "int8" and not int8.runs_here():
            raise SettingsError('precision = "int8" needs an x86 CPU. Remove it, or set "fp32".')
        if precision == "auto" and self._is_gpu:
            precision = self.gpu_precision
        # Some models are saved in half precision, which a CPU runs many times more slowly.
        dtype = getattr(torch, _DTYPES.get(precision, "float32"))

        def load(**options: Any) -> None:
            network, loading = self.read(dtype=dtype, output_loading_info=True, **options)
            self._adopt(network, loading, precision)

        load_weights(load, f"the model '{name}' on {self.device}")
        self._last_batch: Any = None

    @staticmethod
    def segments(encoding: Any) -> Sequence[int]:
        """A row's second line, from the tokenizer's encoding."""
        type_ids: Sequence[int] = encoding.type_ids
        return type_ids

    def read(self, **options: Any) -> Any:
        import transformers

        return pretrained(getattr(transformers, self.architecture), self.name, **options)

    def _adopt(self, network: Any, loading: dict[str, Any], precision: str) -> None:
        from fr_hpc.models import deberta, int8

        if missing := sorted(loading["missing_keys"]):  # transformers fills them with noise
            raise RuntimeError(f"its files lack weights, such as {missing[0]}.")
        self.config = network.config
        self.network = network.to(self.device).eval()
        self._is_deberta = deberta.suits(network)
        if self._is_deberta:
            self.network = deberta.Deberta(network).eval()
        suits_int8 = self._is_deberta and self.device == "cpu"
        if precision in ("auto", "int8") and suits_int8 and int8.runs_here():
            int8.quantise(self.network.layers)
        elif precision == "int8":
            log.warning("int8 is for DeBERTa-v3 models, so %s runs in fp32.", self.name)
        fitting, allowed = CPU_VALUES_PER_PASS // self.config.hidden_size, CPU_TOKENS_PER_PASS
        on_cpu = min(max(fitting, allowed.start), allowed.stop)
        self.tokens_per_pass = on_cpu if self.device == "cpu" else GPU_TOKENS_PER_PASS
        self.length_step = GPU_LENGTH_STEP if self._is_gpu else 1

    def logits(self, ids: Any, segments: Any, mask: Any, lengths: list[int]) -> Any:
        if self._is_deberta:
            return self.network(ids, lengths, mask)
        has_segments = getattr(self.config, "type_vocab_size", 0) > 1
        more = {"token_type_ids": segments} if has_segments else {}
        return self.network(input_ids=ids, attention_mask=mask, **more).logits

    def prepare(self, rows: list[TokenRow]) -> list[Pass]:
        """Sort the rows by length, and cut them into passes within the budget of tokens."""
        import torch

        order = sorted(range(len(rows)), key=lambda place: -rows[place].shape[1])
        passes = []
        while order:
            width = self._width(rows[order[0]].shape[1])
            fitting = order[: max(1, self.tokens_per_pass // width)]
            lengths = _with_little_padding([rows[place].shape[1] for place in fitting], width)
            places, order = order[: len(lengths)], order[len(lengths) :]
            padded = np.zeros((3, len(places), width), np.int64)
            padded[0] = self.config.pad_token_id or 0
            for line, (place, length) in enumerate(zip(places, lengths, strict=True)):
                padded[:2, line, :length] = rows[place]
                padded[2, line, :length] = 1
            tokens = torch.from_numpy(padded)
            passes.append(Pass(places, lengths, tokens.pin_memory() if self._is_gpu else tokens))
        return passes

    def _width(self, longest: int) -> int:
        rounded = -(-longest // self.length_step) * self.length_step
        positions = getattr(self.config, "max_position_embeddings", rounded)
        return longest if longest <= positions < rounded else rounded

    def forward(self, batch: list[Pass]) -> Iterator[list[float]]:
        """Each row's probabilities. A GPU may still be at work, and reading them waits for it."""
        import torch

        with self._explaining():
            with torch.inference_mode(), without_cudnn_attention():
                logits = torch.cat([logits for each in batch for logits in self._run(each)])
                chances = logits.float().softmax(-1).to("cpu", non_blocking=self._is_gpu)
            done = None
            if self._is_gpu:
                done = torch.cuda.current_stream(self.device).record_event()
                # Wait for the batch before and not for this one, so the GPU always has work queued.
                if self._last_batch:
                    self._last_batch.synchronize()
                self._last_batch = done

        def when_done() -> Iterator[list[float]]:
            if done:
                with self._explaining():
                    done.synchronize()
            places = [place for each in batch for place in each.places]
            yield from chances.numpy()[np.argsort(places)].tolist()

        return when_done()

    def _run(self, rows: Pass) -> list[Any]:
        import torch

        try:
            ids, segments, mask = rows.tokens.to(self.device, non_blocking=self._is_gpu)
            return [self.logits(ids, segments, mask, rows.lengths)]
        except torch.OutOfMemoryError:
            if len(rows.places) == 1:
                raise
        # Outside the handler, whose traceback holds on to the failed pass's memory.
        self.tokens_per_pass = min(self.tokens_per_pass, len(rows.places) * rows.lengths[0] // 2)
        return [logits for half in rows.halves(self._width) for logits in self._run(half)]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise BackendError(f"{self.name} failed on {self.device}: {error}") from error


def _with_little_padding(lengths: list[int], width: int) -> list[int]:
    """The first of these falling lengths, as many as should share a pass of that width."""
    real = lengths[0]
    for count, length in enumerate(lengths[1:], 2):
        real += length
        if count * width - real > max(MOST_PADDING * real, PADDING_WORTH_A_PASS):
            return lengths[: count - 1]
    return lengths

"""What is done for a GPU, with the CPU in its place."""

import asyncio
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fr_hpc.models import int8, shared
from fr_hpc.models.classifier import GPU_LENGTH_STEP, GPU_TOKENS_PER_PASS, Classifier
from fr_hpc.models.devices import without_cudnn_attention
from fr_hpc.store import embedding
from fr_hpc.store.embedding import Embedder
from tests.standins import tiny

is_cudnn_on = torch.backends.cuda.cudnn_sdp_enabled


def rows_of(lengths):
    return [np.full((2, length), 5 + length % 200, np.int32) for length in lengths]


def answers(classifier, rows):
    return np.array(list(classifier.forward(classifier.prepare(rows))))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("deberta"), tiny.deberta())


def test_a_gpus_passes_have_little_padding_and_the_same_answers(model):
    classifier = Classifier(model, "cpu", "fp32")
    lengths = np.random.default_rng(0).lognormal(4.5, 0.7, 256).astype(int).clip(10, 512)
    rows = rows_of(lengths)
    expected = answers(classifier, rows[:12])
    classifier.tokens_per_pass, classifier.length_step = GPU_TOKENS_PER_PASS, GPU_LENGTH_STEP
    classifier.network.drops_padding = False
    shapes = [each.tokens[0].shape for each in classifier.prepare(rows)]
    assert sum(count * width for count, width in shapes) <= 1.15 * sum(lengths)
    assert len(shapes) < 16 and not any(width % 8 for _, width in shapes)
    assert answers(classifier, rows[:12]) == pytest.approx(expected, abs=1e-5)


def test_auto_is_int8_where_that_runs_and_else_fp32(model, monkeypatch):
    def of(precision):
        return answers(Classifier(model, "cpu", precision), rows_of([20])).tolist()

    assert of("auto") == of("int8") != of("fp32")
    monkeypatch.setattr(int8, "runs_here", lambda: False)
    assert of("auto") == of("fp32")


def test_cudnn_attention_is_off_in_our_passes_alone(model):
    classifier, seen = Classifier(model, "cpu"), []
    classifier.network.register_forward_hook(lambda *_: seen.append(is_cudnn_on()))
    answers(classifier, rows_of([9]))
    assert seen == [False] and is_cudnn_on()
    first, second = without_cudnn_attention(), without_cudnn_attention()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert not is_cudnn_on()
    second.__exit__(None, None, None)
    assert is_cudnn_on()


def test_an_embedder_that_overflows_in_fp16_goes_on_in_fp32(monkeypatch):
    class Overflowing:
        device, value = SimpleNamespace(type="cuda"), np.inf

        def encode_document(self, texts, **_):
            assert not is_cudnn_on()
            return [[self.value, 0] for _ in texts]

        def float(self):
            self.value = 7e4
            return self

    monkeypatch.setitem(embedding._models, ("tests/overflowing", "cuda"), Overflowing())
    assert Embedder("tests/overflowing", "cuda").encode_chunks(["a"]).tolist() == [[1, 0]]


async def test_a_judge_works_on_each_of_its_gpus_at_once(monkeypatch):
    together = threading.Barrier(2, timeout=20)

    class Network:
        prepare = staticmethod(list)

        def __init__(self, name, device):
            self.device = device

        def forward(self, batch):
            together.wait()
            return [self.device] * len(batch)

    monkeypatch.setattr(shared, "_judges_gpus", ("cuda:0", "cuda:2"))
    runners = [shared.Runner(Network, "m", None, is_judge=True) for _ in "ab"]
    runners[0].load()
    calls = [asyncio.to_thread(runner.run_blocking, ["row"]) for runner in runners]
    assert sorted(await asyncio.gather(*calls)) == [["cuda:0"], ["cuda:2"]]

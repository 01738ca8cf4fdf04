"""The embedded classifiers against transformers' own computation, on tiny random models."""

import numpy as np
import pytest
import torch

from fr_hpc import BackendError, SettingsError
from fr_hpc.models.classifier import Classifier
from fr_hpc.validation import Pair
from fr_hpc.validation.judges.nli_model import NLIModel
from fr_hpc.validation.settings import CheckSettings
from tests.standins import tiny

LENGTHS = [5, 120, 17, 17, 64, 33]  # some beyond the model's 32 buckets of distance
ROWS = [
    np.array([np.random.default_rng(n).integers(4, 260, length), np.arange(length) > 3], np.int32)
    for n, length in enumerate(LENGTHS)
]


@pytest.fixture(scope="module")
def deberta(tmp_path_factory):
    network = tiny.deberta(id2label=tiny.NLI_LABELS)
    return tiny.save(tmp_path_factory.mktemp("deberta"), network), stock_answers(network)


def stock_answers(network):
    with torch.no_grad():
        rows = [torch.tensor(row[:, None]).long() for row in ROWS]
        logits = [network(input_ids=ids, token_type_ids=types).logits for ids, types in rows]
    return torch.cat(logits).softmax(-1).numpy()


def answers(classifier, rows=ROWS):
    return np.array(list(classifier.forward(classifier.prepare(rows))))


@pytest.mark.parametrize("drops_padding", [True, False], ids=["as on a CPU", "as on a GPU"])
def test_our_deberta_gives_the_stock_answers(deberta, drops_padding):
    classifier = Classifier(deberta[0], "cpu", "fp32")
    classifier.network.drops_padding = drops_padding
    assert np.ptp(deberta[1][:, 0]) > 0.05
    assert answers(classifier) == pytest.approx(deberta[1], abs=1e-5)


def test_another_architecture_gets_its_mask_and_segments(tmp_path):
    network = tiny.bert()
    classifier = Classifier(tiny.save(tmp_path, network), "cpu")
    assert answers(classifier) == pytest.approx(stock_answers(network), abs=1e-5)


def test_int8_is_close_and_does_not_depend_on_the_batch(deberta):
    classifier = Classifier(deberta[0], "cpu", "int8")
    together = answers(classifier)
    assert 1e-5 < abs(together - deberta[1]).max() < 0.03
    assert answers(classifier, ROWS[4:5])[0] == pytest.approx(together[4], abs=1e-6)
    with pytest.raises(SettingsError, match='device = "cpu"'):
        Classifier(deberta[0], "cuda", "int8")


def test_passes_keep_to_the_budget_and_halve_when_memory_runs_out(deberta, monkeypatch):
    classifier = Classifier(deberta[0], "cpu", "fp32")
    logits, room = classifier.logits, 130

    def with_little_memory(ids, *rest):
        if ids.numel() > room:
            raise torch.OutOfMemoryError("out of memory")
        return logits(ids, *rest)

    monkeypatch.setattr(classifier, "logits", with_little_memory)
    assert answers(classifier) == pytest.approx(deberta[1], abs=1e-5)
    assert [each.lengths for each in classifier.prepare(ROWS)] == [[120], [64, 33], [17, 17, 5]]
    room = 100
    with pytest.raises(BackendError, match="out of memory"):
        answers(classifier)


def test_a_model_without_its_head_is_refused(tmp_path):
    with pytest.raises(BackendError, match="lack weights, such as classifier"):
        Classifier(tiny.save(tmp_path, tiny.bert().bert), "cpu")


def test_text_never_becomes_a_separator_and_long_passages_are_read_whole(deberta):
    model = NLIModel(CheckSettings(nli_model=deberta[0]))
    model.load()
    passage = " ".join(f"word{n}" for n in range(200))
    [[row], windows] = model.encode([Pair("a [SEP] b \ud800", "c"), Pair(passage, "c")])
    assert tiny.tokenizer().decode(row[0]) == "[CLS]a [ SEP] b ?[SEP]c[SEP]"
    assert max(row.shape[1] for row in windows) <= 512
    read = " ".join(tiny.tokenizer().decode(row[0][1:-3]) for row in windows)
    assert set(passage.split()) <= set(read.split())

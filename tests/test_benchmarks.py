import re

from benchmarks import gpu
from tests.judges import tiny


def test_it_runs_at_a_small_size(tmp_path, capsys):
    model = tiny.save(tmp_path, tiny.bert(id2label=tiny.NLI_LABELS))
    gpu.main(["--model", model, "--answers", "3", "--pairs", "8", "--precision", "fp32"])
    shown = capsys.readouterr().out
    assert re.search(r"15 claims, [\d,.]+ a second.\nThe device was busy \d+%", shown)
    assert re.search(r"\| Ours, fp32 \| [\d,.]+ \| [\d.]+ \| 0 \(0.0%\) \|", shown)

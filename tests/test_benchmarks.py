import re
import subprocess
import sys

from tests.standins import tiny
from tests.support import ROOT


def test_the_gpu_benchmark_runs_at_a_small_size(tmp_path):
    model = tiny.save(tmp_path, tiny.bert(id2label=tiny.NLI_LABELS))
    words = f"-m benchmarks.gpu --model {model} --answers 3 --pairs 8 --precision fp32"
    shown = subprocess.check_output([sys.executable, *words.split()], cwd=ROOT, text=True)
    assert re.search(r"15 claims, [\d,.]+ a second.\nThe device was busy \d+%", shown)
    assert re.search(r"\| Ours, fp32 \| [\d,.]+ \| [\d.]+ \| 0 \(0.0%\) \|", shown)

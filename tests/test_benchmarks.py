import re
import subprocess
import sys

from tests.standins import tiny
from tests.support import ROOT


def test_make_bench_knows_every_benchmark():
    folder = ROOT / "benchmarks"
    programs = {path.parent.name for path in folder.glob("*/__main__.py")}
    programs |= {path.stem for path in folder.glob("[a-z]*.py") if '"__main__"' in path.read_text()}
    shown = subprocess.check_output([sys.executable, "-m", "benchmarks", "-h"], cwd=ROOT, text=True)
    assert set(re.findall(r"\w+", shown.split("  names ")[1].split("options:")[0])) == programs


def test_the_gpu_benchmark_runs_at_a_small_size(tmp_path):
    model = tiny.save(tmp_path, tiny.bert(id2label=tiny.NLI_LABELS))
    words = f"-m benchmarks.gpu --model {model} --answers 3 --pairs 8 --precision fp32"
    shown = subprocess.check_output([sys.executable, *words.split()], cwd=ROOT, text=True)
    assert re.search(r"15 claims, [\d,.]+ a second.\nThe device was busy \d+%", shown)
    assert re.search(r"\| Ours, fp32 \| [\d,.]+ \| [\d.]+ \| 0 \(0.0%\) \|", shown)

"""The accuracy and cost of the cascade from the small NLI model to the default, beside each alone.

    python -m benchmarks.cascade --data DIR SET[:RECORDS]... [--stores DIR] [--doubt LOW HIGH]

Cost is the models' arithmetic: tokens read, times layers, times the square of the width.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from transformers import AutoConfig, AutoTokenizer

from benchmarks.labelled import check_all, records_of, store_of
from fr_hpc import FactChecker
from fr_hpc.reports.scoring.accuracy import score
from fr_hpc.tasks.factcheck.rows import ResultRow
from fr_hpc.validation.judges import JUDGES
from fr_hpc.validation.judges.memory import PairMemory
from fr_hpc.validation.settings import CheckSettings

CHOICES = (["nli"], ["nli-fast"], ["nli-fast", "nli"])


def metered(name, settings, cost):
    """The judge of that name, which adds what it spends to `cost`."""
    judge = JUDGES.load(name)(name, settings)
    (model,) = judge.weights()
    config, tokenizer = AutoConfig.from_pretrained(model), AutoTokenizer.from_pretrained(model)

    async def ask(pairs):
        tokens = sum(len(tokenizer(*pair, verbose=False).input_ids) for pair in pairs)
        cost[name] += tokens * config.num_hidden_layers * config.hidden_size**2
        return await judge.judge(pairs)

    judge.memory = PairMemory(ask)
    return judge


def report(name, store, records, doubt):
    default_cost, default_verdicts = None, None
    for names in CHOICES:
        cost = Counter()
        judges = [metered(each, CheckSettings(precision="int8"), cost) for each in names]
        rows = check_all(FactChecker(store, judge=judges, cascade_doubt=doubt), records)
        verdicts = [claim["polarity"] for row in rows for claim in row.get("claims", ())]
        default_cost, default_verdicts = default_cost or cost.total(), default_verdicts or verdicts
        same = sum(a == b for a, b in zip(verdicts, default_verdicts, strict=True)) / len(verdicts)
        accuracy = score(map(ResultRow.from_dict, rows))
        figure = accuracy.claims.macro_f1 if accuracy.claims else accuracy.answers.balanced_accuracy
        print(
            f"| {name}, {len(verdicts)} claims | {', '.join(names)} | {figure.value:.3f} "
            f"| {same:.0%} | {cost.total() / default_cost:.2f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--stores", type=Path, help="where to keep the sets' stores for next time")
    parser.add_argument("--part", choices=["held-out", "deciding"], default="held-out")
    parser.add_argument("--doubt", type=float, nargs=2, default=CheckSettings().cascade_doubt)
    options = parser.parse_args()
    print("| Set | Judges | Macro-F1, or balanced accuracy | Verdicts as the default's | Cost |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for name, _, limit in (each.partition(":") for each in options.sets):
            records = records_of(options.data / name, options.part, int(limit) if limit else None)
            store = store_of(options.data / name, options.stores or Path(scratch))
            report(name, store, records, options.doubt)


if __name__ == "__main__":
    main()

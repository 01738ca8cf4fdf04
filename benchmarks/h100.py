"""A stand-in for the default judge on an H100, which benchmarks.worker installs as "h100"."""

import json
import os
import time
import zlib
from collections import Counter
from pathlib import Path

from fr_hpc.models.classifier import GPU_LENGTH_STEP, GPU_TOKENS_PER_PASS, Classifier
from fr_hpc.models.shared import Runner
from fr_hpc.validation.judges.nli import NLIJudge

# 867 pairs a second are published for DeBERTa-large. We take them to be of 128 tokens.
TOKENS_PER_S = 867 * 128
SUPPORTED_PERCENT = 60


class Device(Classifier):
    """Batches are cut and padded as for a GPU. It sleeps over every token, be it padding or not."""

    def __init__(self, name, device):
        super().__init__(name, device, "fp32")
        self.tokens_per_pass, self.length_step = GPU_TOKENS_PER_PASS, GPU_LENGTH_STEP

    def forward(self, batch):
        began = time.monotonic()
        rows = {
            place: each.tokens[0, line, : each.lengths[line]].numpy()
            for each in batch
            for line, place in enumerate(each.places)
        }
        answers = [
            [0.98, 0.01, 0.01] if zlib.crc32(ids) % 100 < SUPPORTED_PERCENT else [0.01, 0.98, 0.01]
            for _, ids in sorted(rows.items())
        ]
        lengths = [length for each in batch for length in each.lengths]
        padded = sum(each.tokens[0].numel() for each in batch)
        counts = {"batches": 1, "passes": len(batch), "pairs": len(rows), "real": sum(lengths)}
        counts |= {"padded": padded, "plain": padded_plainly(lengths)}
        with Path(os.environ["H100_LOG"]).open("a") as log:
            print(json.dumps(counts), file=log)
        time.sleep(max(0, began + padded / TOKENS_PER_S - time.monotonic()))
        return answers


def padded_plainly(falling):
    """The baseline: the tokens of passes that are sorted, and cut only where the budget ends."""
    total = at = 0
    while at < len(falling):
        count = min(GPU_TOKENS_PER_PASS // falling[at], len(falling) - at)
        total, at = total + count * falling[at], at + count
    return total


def summary(log, useful_s, claims):
    n = sum((Counter(json.loads(line)) for line in log.read_text().splitlines()), Counter())
    return (
        f"A stand-in H100 was busy {n['padded'] / TOKENS_PER_S / useful_s:.1%} of "
        f"{useful_s:.0f} s, at {claims / useful_s:,.0f} claims/s and {n['pairs'] / claims:.1f} "
        f"pairs a claim.\nIts {n['batches']:,} batches, in {n['passes']:,} passes, held "
        f"{n['padded'] / n['real']:.2f} times their {n['real']:,} real tokens. Sorted and cut by "
        f"the budget alone, they would hold {n['plain'] / n['real']:.2f} times."
    )


class Judge(NLIJudge):
    def __init__(self, name, settings):
        super().__init__(name, settings)
        self.embedded._runner = Runner(Device, self.embedded.name, "cpu")

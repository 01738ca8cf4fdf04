"""A stand-in for the default judge on an H100, which benchmarks.worker installs as "h100"."""

import os
import time
import zlib
from pathlib import Path

from fr_hpc.models.classifier import Classifier
from fr_hpc.models.shared import Runner
from fr_hpc.validation.judges.nli import NLIJudge

PAIRS_PER_S = 867  # published for DeBERTa-large
SUPPORTED_PERCENT = 60


class Device(Classifier):
    """Batches are sorted and padded as usual. In place of the network, it sleeps."""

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
        with Path(os.environ["H100_LOG"]).open("a") as log:
            print(len(answers) / PAIRS_PER_S, file=log)
        time.sleep(max(0, began + len(answers) / PAIRS_PER_S - time.monotonic()))
        return answers


class Judge(NLIJudge):
    def __init__(self, name, settings):
        super().__init__(name, settings)
        self._model._runner = Runner(Device, self._model.name, "cpu")

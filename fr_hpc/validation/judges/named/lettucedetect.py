"""LettuceDetect, which marks unsupported tokens. As in KRLabsOrg/LettuceDetect at 102f7f2."""

from collections.abc import Sequence
from typing import Any

from fr_hpc.models.classifier import Classifier
from fr_hpc.validation.judges.grounding import EmbeddedGroundingJudge


class WorstToken(Classifier):
    """A claim is as well supported as the least supported of its tokens."""

    architecture = "AutoModelForTokenClassification"
    gpu_precision = "bf16"

    @staticmethod
    def segments(encoding: Any) -> Sequence[int]:
        return [text == 1 for text in encoding.sequence_ids]

    def logits(self, ids: Any, segments: Any, mask: Any, lengths: list[int]) -> Any:
        import torch

        supported, unsupported = self.network(ids, attention_mask=mask).logits.float().unbind(-1)
        worst = (unsupported - supported).masked_fill(segments == 0, -torch.inf).amax(1)
        return torch.stack([worst, torch.zeros_like(worst)], 1)


class LettuceDetect(EmbeddedGroundingJudge):
    # "lettucedect" is their spelling. We know no commit, so a run keeps the one that was staged.
    model = "KRLabsOrg/lettucedect-large-modernbert-en-v1"
    network = WorstToken
    most_tokens = 4096

    def prompt(self, passage: str, claim: str) -> tuple[str, str]:
        return f"Summarize the following text:\npassage 1: {passage}\noutput:", claim

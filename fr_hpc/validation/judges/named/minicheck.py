"""MiniCheck-Flan-T5-Large. Its format is that of Liyan06/MiniCheck at b58b9fa."""

from typing import Any

from fr_hpc.models.classifier import Classifier
from fr_hpc.validation.judges.grounding import EmbeddedGroundingJudge

NO_AND_YES = [3, 209]  # the ids of the tokens that it answers with


class FirstDecoderStep(Classifier):
    architecture = "AutoModelForSeq2SeqLM"
    gpu_precision = "bf16"  # T5 overflows in fp16.

    def logits(self, ids: Any, segments: Any, mask: Any, lengths: list[int]) -> Any:
        start = ids.new_zeros(len(ids), 1)
        output = self.network(ids, attention_mask=mask, decoder_input_ids=start, use_cache=False)
        return output.logits[:, 0, NO_AND_YES]


class MiniCheck(EmbeddedGroundingJudge):
    model = "lytang/MiniCheck-Flan-T5-Large@96eafd01cee2d16cf81aaa2fb226b14f422a37b3"
    network = FirstDecoderStep
    most_tokens = 2048
    window_words = 500

    def prompt(self, passage: str, claim: str) -> str:
        return f"predict: {passage}</s>{claim}"

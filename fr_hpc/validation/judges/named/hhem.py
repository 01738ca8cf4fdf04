"""HHEM-2.1-open, loaded as the plain T5 token classifier that it is, without its remote code."""

from typing import Any

from fr_hpc.models.classifier import Classifier
from fr_hpc.models.loading import pretrained
from fr_hpc.validation.judges.grounding import EmbeddedGroundingJudge

# HHEM's own files hold neither a tokenizer nor T5's configuration.
FOUNDATION = "google/flan-t5-base@7bcac572ce56db69c1ea7c8af255c5d7c9672fc2"


class FirstToken(Classifier):
    gpu_precision = "bf16"  # T5 overflows in fp16.

    def read(self, **options: Any) -> Any:
        from transformers import T5Config, T5ForTokenClassification

        offline = options.get("local_files_only", False)
        config = pretrained(T5Config, FOUNDATION, num_labels=2, local_files_only=offline)
        options |= {"config": config, "key_mapping": {r"^t5\.": ""}}
        return pretrained(T5ForTokenClassification, self.name, **options)

    def logits(self, ids: Any, segments: Any, mask: Any, lengths: list[int]) -> Any:
        return self.network(ids, attention_mask=mask).logits[:, 0]


class HHEM(EmbeddedGroundingJudge):
    model = "vectara/hallucination_evaluation_model@8e4a2e6e96c708cc76c2344f7e4757df2515292c"
    network = FirstToken
    tokenizer = FOUNDATION
    most_tokens = 4096  # The model sets no limit, but its memory grows with the square.

    def prompt(self, passage: str, claim: str) -> str:
        return (
            "<pad> Determine if the hypothesis is true given the premise?\n\n"
            f"Premise: {passage}\n\nHypothesis: {claim}"
        )

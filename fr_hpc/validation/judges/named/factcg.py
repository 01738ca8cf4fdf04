"""FactCG, a DeBERTa-v3 classifier. Its format is that of derenlei/FactCG at 41f1854."""

import re

from fr_hpc.validation.judges.grounding import EmbeddedGroundingJudge


class FactCG(EmbeddedGroundingJudge):
    model = "yaxili96/FactCG-DeBERTa-v3-Large@0430e3509dbd28d2dff7a117c0eae25359ff3e80"
    most_tokens = 2048
    window_words = 550
    word = re.compile(r"\w+|[^\w\s]")  # It counts with NLTK, to which punctuation is a word.

    def window(self, passage: str, sentences: list[tuple[int, int]]) -> str:
        return "\n".join(passage[start:end] for start, end in sentences)

    def prompt(self, passage: str, claim: str) -> str:
        return (
            f"{passage}\n\nChoose your answer: based on the paragraph above can we conclude that "
            f'"{claim}"?\n\nOPTIONS:\n- Yes\n- No\nI think the answer is '
        )

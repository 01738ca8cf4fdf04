"""Bespoke-MiniCheck-7B. Its format is that of Liyan06/MiniCheck at b58b9fa."""

from collections.abc import Sequence

from fr_hpc.errors import JudgeError
from fr_hpc.models.client.dialects import Token
from fr_hpc.text.units import split_sentences
from fr_hpc.validation.judges.large import LargeJudge, chance_of
from fr_hpc.validation.roles import Pair, Probabilities

SYSTEM = (
    "Determine whether the provided claim is consistent with the corresponding document. "
    "Consistency in this context implies that all information presented in the claim is "
    "substantiated by the document. If not, it should be considered inconsistent. Please assess "
    'the claim\'s consistency with the document by responding with either "Yes" or "No".'
)


class BespokeMiniCheck(LargeJudge):
    model = "bespokelabs/Bespoke-MiniCheck-7B@1ed7786bcda3fa1dc35f7c4ed9e3f36b785d33b8"
    needs_remote_code = True

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        """It reads one sentence of a claim at a time, and the weakest answers for the claim."""
        parts = [
            [Pair(passage, claim[start:end]) for start, end in split_sentences(claim)]
            or [Pair(passage, claim)]
            for passage, claim in pairs
        ]
        answers = iter(await super().judge([pair for each in parts for pair in each]))
        return [min((next(answers) for _ in each), key=lambda a: a.supports) for each in parts]

    async def ask(self, pair: Pair) -> float:
        messages = [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": f"Document: {pair.passage}\nClaim: {pair.claim}"},
        ]
        reply = await self.server.reply(messages, max_tokens=1, logprobs=True, top_logprobs=5)
        if reply.text.strip().lower() not in ("yes", "no"):
            raise JudgeError(f"{self.name} answered {reply.text!r}, not Yes or No.", reply.text)
        return chance_of("yes", reply.tokens[0] if reply.tokens else Token(reply.text, {}))

"""Granite Guardian 3.3, without thinking. As in ibm-granite/granite-guardian at a409be8."""

import re

from fr_hpc.errors import JudgeError
from fr_hpc.validation.judges.large import LargeJudge, chance_of
from fr_hpc.validation.roles import Pair

_SCORE = re.compile(r"<score>\s*(yes|no)\s*</score>")


class GraniteGuardian(LargeJudge):
    """It is asked whether there is a risk, so "yes" means that the claim is not grounded."""

    model = "ibm-granite/granite-guardian-3.3-8b@b3421eda4ba6fc9f9a71121d7e62de08827469a4"

    async def ask(self, pair: Pair) -> float:
        reply = await self.server.reply(
            [{"role": "assistant", "content": pair.claim}],
            documents=[{"doc_id": "0", "text": pair.passage}],
            chat_template_kwargs={
                "guardian_config": {"criteria_id": "groundedness"},
                "think": False,
            },
            max_tokens=32,
            logprobs=True,
            top_logprobs=5,
        )
        if len(scores := set(_SCORE.findall(reply.text.lower()))) != 1:
            problem = "rival scores" if scores else "no <score>"
            raise JudgeError(f"{self.name} answered {reply.text!r}, with {problem}.", reply.text)
        (score,) = scores
        for token in reversed(reply.tokens):
            if token.text.strip().lower() == score:
                grounded, ungrounded = chance_of("no", token), chance_of("yes", token)
                return grounded / (grounded + ungrounded)
        return float(score == "no")

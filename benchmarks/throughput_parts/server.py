"""The tests' stand-in server, which here also answers localvectordb's prompts and keeps time."""

import asyncio
import json
import math
import re
import time
from collections import Counter

from aiohttp import web

from fr_hpc.text.units import split_sentences
from tests.standins.model_server import LABELS, StandIn, judge, parse_arguments

EXCERPT_CHARS = 80  # localvectordb asks for "a short relevant quote"


class Timed(StandIn):
    def __init__(self, options):
        super().__init__(options)
        self.tally = Counter()
        self.began = None

    async def handle(self, request):
        if request.path != "/tally":
            return await super().handle(request)
        tally, self.tally, self.began = self.tally, Counter(), None
        return web.json_response(tally)

    async def work(self, request, answer):
        def counted(body, prompt_tokens):
            reply = answer(body, prompt_tokens)
            usage = reply["usage"]
            generated = usage.get("completion_tokens", usage.get("output_tokens"))
            self.tally.update(requests=1, generated_tokens=generated)
            self.tally["seconds"] = time.monotonic() - self.began
            return reply

        self.began = self.began or time.monotonic()
        return await super().work(request, counted)

    def chat(self, body, prompt_tokens):
        system, user = (body["messages"][at]["content"] for at in (0, -1))
        if '"excerpt"' in system:
            text = json.dumps(_polarities(user))
        elif "The exact sentence" in system:
            sentences = [user[start:end] for start, end in split_sentences(user)]
            self.tally["claims"] += len(sentences)
            text = json.dumps([{"claim": each, "sentence": each} for each in sentences])
        else:
            if "response_format" in body:
                self.tally["claims"] += len(json.loads(user)["sentences"])
            return super().chat(body, prompt_tokens)
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"completion_tokens": math.ceil(len(text) / 4)}}


def _polarities(prompt):
    claim, _, chunks = prompt.removeprefix("Claim: ").partition("\n\nSource chunks:\n")
    verdicts = []
    for index, chunk in enumerate(re.split(r"\[Chunk \d+\]:\n", chunks)[1:]):
        confidence, label = max(zip(judge(chunk, claim), LABELS, strict=True))
        excerpt = None if label == "unrelated" else chunk[:EXCERPT_CHARS]
        verdicts.append(
            {"index": index, "polarity": label, "confidence": confidence, "excerpt": excerpt}
        )
    return verdicts


async def serve(options):
    server = web.Server(Timed(options).handle, access_log=None)
    await asyncio.get_running_loop().create_server(server, "127.0.0.1", options.port, backlog=4096)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(parse_arguments()))

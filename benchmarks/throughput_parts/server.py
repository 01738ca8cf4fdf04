"""The tests' stand-in server, which here also answers localvectordb's prompts and keeps time.

It shares the cores of the worker that it measures, as a real server on a GPU would not. So it
speaks only as much HTTP as these clients need, which takes far less CPU than a web framework.
"""

import asyncio
import heapq
import json
import math
import re
from collections import Counter
from functools import partial

import orjson

from fr_hpc.text.units import split_sentences
from tests.standins.model_server import LABELS, StandIn, judge, parse_arguments

EXCERPT_CHARS = 80  # localvectordb asks for "a short relevant quote"


class Timed(StandIn):
    def __init__(self, options):
        super().__init__(options)
        self.tally = Counter()
        self.began = None
        self.free_at = [0.0] * options.slots  # a heap

    def take(self, path, content, send):
        answer = {b"/v1/chat/completions": self.chat, b"/v1/systemone": self.decide}.get(path)
        if path == b"/tally":
            send(200, self.tally)
            self.tally, self.began = Counter(), None
        elif not answer:
            send(200 if path == b"/health" else 404, {})
        else:
            loop = asyncio.get_running_loop()
            self.began = self.began or loop.time()
            done_at = max(loop.time(), self.free_at[0]) + self.options.delay_s
            heapq.heapreplace(self.free_at, done_at)
            loop.call_at(
                done_at, self.finish, answer(orjson.loads(content), len(content) // 4), send
            )

    def finish(self, reply, send):
        usage = reply["usage"]
        self.tally["requests"] += 1
        self.tally["generated_tokens"] += usage.get("completion_tokens", usage.get("output_tokens"))
        self.tally["seconds"] = asyncio.get_running_loop().time() - self.began
        send(200, reply)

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


class Http(asyncio.Protocol):
    def __init__(self, server):
        self.server, self.received = server, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data
        head, is_whole, content = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"\ncontent-length: (\d+)", head.lower())
        if is_whole and len(content) >= int(length[1] if length else 0):
            self.received = b""
            self.server.take(head.split(b" ", 2)[1], content, self.send)

    def send(self, status, reply):
        content = orjson.dumps(reply)
        head = b"HTTP/1.1 %d -\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        self.transport.write(head % (status, len(content)) + content)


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
    connect = partial(Http, Timed(options))
    await asyncio.get_running_loop().create_server(connect, "127.0.0.1", options.port, backlog=4096)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(parse_arguments()))

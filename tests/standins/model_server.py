"""A stand-in model server: OpenAI chat and /v1/systemone, with faults on request.

    python tests/standins/model_server.py --port 8000 --slots 256 --delay-s 0.25

It also takes the command lines of `vllm serve`, `python -m kev.serve` and `ollama serve` (see
`--as`). Its judge compares words: a claim whose words are in the evidence is supported, unless a
number or a "not" differs. Each sentence is one claim. Anything else is echoed. A request can ask
for a fault by holding one of the words in `MARKERS`. GET /stats tells what it has seen.
"""

import argparse
import asyncio
import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
import time
from functools import lru_cache
from pathlib import Path

from aiohttp import web

MARKERS = {"FAULT-400": 400, "FAULT-403": 403, "FAULT-500": 500, "FAULT-503": 503}
STRING = r'("(?:[^"\\]|\\.)*")'
LABELS = ("entailment", "contradiction", "neutral")
# Forks twice and leaves its session, as a daemon does.
STUBBORN = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    print(os.getpid(), flush=True)
    time.sleep(600)
"""


def parse_arguments():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add = parser.add_argument
    add("--port", type=int, default=os.environ.get("OLLAMA_HOST", ":0").partition(":")[2])
    add("--as", dest="flavour", choices=["plain", "vllm", "kev", "ollama"], default="plain")
    add("--only", choices=["chat", "systemone"], help="the other route gives 404")
    add("--served-model-name", default="stand-in")
    add("--slots", type=int, default=256)
    add("--delay-s", type=float, default=0)
    add("--load-s", type=float, default=0, help="before it listens")
    add("--load-until", type=Path, help="listen once this file exists")
    add("--on-gpu", type=float, default=1, help="the share of its model that Ollama reports there")
    add("--compile-s", type=float, default=0, help="that its first request takes, as kev's does")
    add("--swayed", action="store_true", help="all questions of a request get the first's answer")
    add("--no-logprobs", action="store_true")
    add("--backlog", type=int, default=4096, help="connections that may wait to be accepted")
    add("--max-queue", type=int, help="answer 503 above this many requests")
    add(
        "--fault", choices=["exit", "freeze", "500", "garbage", "exit-at-start", "lose-term", "yes"]
    )
    add("--after", type=int, default=0, help="requests answered before the fault")
    add("--once", type=Path, help="only the start that creates this file has the fault")
    add("--stubborn-child", action="store_true", help="start a daemon that ignores TERM")
    add("--starts", type=Path, help="append a line of JSON about each start")
    return parser.parse_known_args()[0]


HAS_FAULT = {"yes": False}


@lru_cache(maxsize=4096)
def words(text):
    return frozenset(re.findall(r"\w+", text.lower()))


def judge(evidence, claim):
    """Probabilities in the order of LABELS."""
    if HAS_FAULT["yes"]:
        return 0.95, 0.03, 0.02
    have, want = words(evidence), words(claim)
    plain = {word for word in want if not word.isdigit() and word != "not"}
    if len(plain & have) < 0.7 * len(plain) or not plain:
        return 0.02, 0.03, 0.95
    return (0.03, 0.95, 0.02) if want - plain - have else (0.95, 0.03, 0.02)


def grounding_reply(body):
    """As Granite Guardian or Bespoke-MiniCheck answers, by the form of the request."""
    prompt = body["messages"][-1]["content"]
    if "documents" in body:
        supports = judge(body["documents"][0]["text"], prompt)[0]
        before, chances, after = ["<score>"], {" no": supports, " yes": 1 - supports}, [" </score>"]
    else:
        supports = judge(*prompt.removeprefix("Document: ").split("\nClaim: "))[0]
        chances = {"Yes": supports - 0.01, "yes": 0.01, "No": 0.98 - supports}
        before, after = [], []
    top = [{"token": token, "logprob": math.log(p)} for token, p in chances.items()]
    best = max(chances, key=chances.get)
    tokens = [*before, best, *after]
    content = [{"token": token, "top_logprobs": top * (token == best)} for token in tokens]
    return "".join(tokens), {"content": content}


def first_tokens(prompt):
    """Their chances, for a question on all of the evidence or on which of its sources decides."""
    claim, question = quoted("Claim", prompt), prompt.rpartition("\n")[2]
    listed = re.findall(f"^Source ([A-Z]): {STRING}", prompt, re.MULTILINE)
    texts = {letter: json.loads(text) for letter, text in listed} or {
        "A": quoted("Evidence", prompt)
    }
    side = int("contradict" in question)
    own = {letter: judge(text, claim)[side] for letter, text in texts.items()}
    if question.startswith("Does"):
        yes = max(own.values()) if side else judge(" ".join(texts.values()), claim)[0]
        return {"Yes": yes, "No": 1 - yes}
    return own | {chr(ord("A") + len(own)): 0.5}


def quoted(label, text):
    match = re.search(f"{label}: {STRING}", text)
    return json.loads(match[1]) if match else ""


def error(status, message):
    return web.json_response({"error": {"message": message, "code": status}}, status=status)


class StandIn:
    def __init__(self, options):
        self.options = options
        self.key = os.environ.get(f"{options.flavour.upper()}_API_KEY")
        self.slots = asyncio.Semaphore(options.slots)
        self.stats = {"requests": 0, "generated_tokens": 0, "in_flight": 0, "peak": 0, "last": None}

    async def handle(self, request):
        only = "systemone" if self.options.flavour == "kev" else self.options.only
        is_allowed = not self.key or request.headers.get("Authorization") == f"Bearer {self.key}"
        if request.path.startswith("/v1") and not is_allowed:
            return web.json_response({"error": "Unauthorized"}, status=401)
        match request.method, request.path:
            case "POST", "/v1/chat/completions" if only != "systemone":
                return await self.work(request, self.chat)
            case "POST", "/v1/completions" if only != "systemone":
                return await self.work(request, self.complete)
            case "POST", "/v1/systemone" if only != "chat":
                return await self.work(request, self.decide)
            case "GET", "/health" if self.options.flavour != "kev":
                return web.Response()
            case "GET", "/v1/models" if self.options.flavour == "kev":
                return web.json_response({"models": [{"name": "kev-latest", "device": "cuda"}]})
            case "GET", "/v1/models" if self.options.flavour == "vllm":
                model = {"id": self.options.served_model_name, "owned_by": "vllm"}
                return web.json_response({"data": [model]})
            case _, route if self.options.flavour == "ollama" and route.startswith("/api/"):
                return await self.ollama(request)
            case "GET", "/stats":
                return web.json_response(self.stats)
        return web.json_response({"detail": "Not Found"}, status=404)

    async def ollama(self, request):
        """Enough to pull and load a decision model. The real Ollama is tested for chat."""
        if request.path == "/api/version":
            return web.json_response({"version": "0.35.0"})
        if request.path == "/api/ps":
            sizes = {"size": 1000, "size_vram": int(1000 * self.options.on_gpu)}
            return web.json_response({"models": [sizes]})
        model = json.loads(await request.read())["model"]
        library = Path(os.environ["OLLAMA_MODELS"], "manifests/registry.ollama.ai/library")
        manifest = library / model / "latest"
        if request.path == "/api/pull":
            manifest.parent.mkdir(parents=True)
            manifest.write_text("{}")
        if not manifest.exists():
            return web.json_response({"error": f"model '{model}' not found"}, status=404)
        return web.json_response({"status": "success"})

    async def work(self, request, answer):
        options, stats = self.options, self.stats
        text = await request.text()
        body = stats["last"] = json.loads(text)
        fault = options.fault if stats["requests"] >= options.after else None
        HAS_FAULT["yes"] = fault == "yes"
        if fault == "exit" or "FAULT-EXIT" in text:
            os._exit(0)  # as vLLM does when its engine has died
        if fault == "freeze" or "FAULT-HANG" in text:
            await asyncio.Event().wait()
        if fault == "500":
            return error(500, "EngineCore encountered an issue.")
        if fault == "garbage" or "FAULT-GARBAGE" in text:
            return web.Response(text="<html>")
        for marker, status in MARKERS.items():
            if marker in text:
                return error(status, f"asked for by {marker}")
        if options.max_queue is not None and stats["in_flight"] >= options.max_queue:
            return error(503, "server busy")
        if options.flavour == "vllm" and body["model"] != options.served_model_name:
            return error(404, f"The model `{body['model']}` does not exist.")
        if options.flavour != "kev" and len(body.get("questions", ())) > 64:
            return error(400, "at most 64 questions")
        stats["requests"] += 1
        stats["in_flight"] += 1
        stats["peak"] = max(stats["peak"], stats["in_flight"])
        try:
            async with self.slots:
                await asyncio.sleep(options.delay_s + options.compile_s)
                options.compile_s = 0
        finally:
            stats["in_flight"] -= 1
        return web.json_response(answer(body, len(text) // 4))

    def chat(self, body, prompt_tokens):
        prompt = body["messages"][-1]["content"]
        text, logprobs, ending = prompt, None, "stop"
        if "documents" in body or prompt.startswith("Document: "):
            text, logprobs = grounding_reply(body)
        elif body.get("logprobs"):
            top = [{"token": t, "logprob": math.log(p)} for t, p in first_tokens(prompt).items()]
            best = max(top, key=lambda token: token["logprob"])
            text, ending = best["token"], "length"
            if not self.options.no_logprobs:
                logprobs = {"content": [best | {"top_logprobs": top}]}
        elif "response_format" in body and prompt.startswith("{") and '"sentences"' in prompt:
            sentences = json.loads(prompt)["sentences"].items()
            text = json.dumps({"claims": [{"sentence": int(n), "claim": s} for n, s in sentences]})
        if len(text) > (limit := 4 * body.get("max_tokens", 10**6)):
            text, ending = text[:limit], "length"
        generated = math.ceil(len(text) / 4)
        self.stats["generated_tokens"] += generated
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "logprobs": logprobs, "finish_reason": ending}
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": generated}
        return {"model": body.get("model"), "choices": [choice], "usage": usage}

    def complete(self, body, prompt_tokens):
        logprobs = {"tokens": ["Yes"], "top_logprobs": [{"Yes": -0.1, "No": -2.4}]}
        return {"choices": [{"text": "Yes", "logprobs": logprobs, "finish_reason": "length"}]}

    def decide(self, body, prompt_tokens):
        answers = {}
        for name, question in body["questions"].items():
            if question["type"] == "noul":
                claim = quoted("Hypothesis", question["instructions"])
                is_added = words(claim) - words(str(body["state"]))
                answers[name] = {"type": "noul", "noul": 0.9 if is_added else 0.1}
                continue
            choices = list(question["criteria"])
            shares = dict.fromkeys(choices, 1 / len(choices))
            if {choice.lower() for choice in choices} == set(LABELS):
                claim = quoted("Hypothesis", question["instructions"])
                by_label = dict(zip(LABELS, judge(str(body["state"]), claim), strict=True))
                shares = {choice: by_label[choice.lower()] for choice in choices}
            best, even = max(shares, key=shares.get), 1 / len(choices)
            confidence = (shares[best] - even) / (1 - even or 1)  # kev's own measure
            answer = {"choice": best, "probabilities": shares, "confidence": confidence}
            answers[name] = {"type": "choice", **answer}
        if self.options.swayed:
            answers = dict.fromkeys(answers, next(iter(answers.values())))
        usage = {"input_tokens": prompt_tokens, "output_tokens": len(answers)}
        return {"model": body.get("model"), "answers": answers, "usage": usage}


def note_start(options):
    start = {"pids": [os.getpid()], "port": options.port, "argv": sys.argv[1:]}
    start |= {"variables": dict(os.environ), "time": time.time()}
    if options.stubborn_child:
        child = subprocess.Popen([sys.executable, "-c", STUBBORN], stdout=subprocess.PIPE)
        start["pids"].append(int(child.stdout.readline()))
        child.wait()
    if options.starts:
        with options.starts.open("a") as file:
            file.write(json.dumps(start) + "\n")


async def serve(options):
    server = web.Server(StandIn(options).handle, access_log=None)
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", options.port))  # early, and listening late, as vLLM does
    note_start(options)
    await asyncio.sleep(options.load_s)
    while options.load_until and not options.load_until.exists():
        await asyncio.sleep(0.02)
    try:
        await asyncio.get_running_loop().create_server(
            server, sock=listener, backlog=options.backlog
        )
    except OSError:
        if options.flavour != "vllm":  # which stays alive, listening on nothing
            raise
    print("Application startup complete.", flush=True)
    await asyncio.Event().wait()


def main():
    options = parse_arguments()
    if options.once:
        try:
            options.once.touch(exist_ok=False)
        except FileExistsError:
            options.fault = None
    if options.fault == "exit-at-start":
        sys.exit("CUDA out of memory")
    if options.fault == "lose-term":

        def lose(*_):
            signal.signal(signal.SIGTERM, lambda *_: sys.exit("ended by a second TERM"))

        signal.signal(signal.SIGTERM, lose)
    asyncio.run(serve(options))


if __name__ == "__main__":
    main()

"""A loopback server in the wire formats of Anthropic, OpenAI, Gemini and Ollama."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.standins.rule_llm import answer


@dataclass
class Says:
    text: str
    end: str = "stop"  # or "length" or "refusal"
    tokens: list | None = None  # of (token, {alternative: logprob})


@dataclass
class Fails:
    status: int
    message: str = "Something went wrong."
    headers: dict = field(default_factory=dict)


HANGS = object()


def _tokens(says):
    return [
        {
            "token": token,
            "logprob": top.get(token, 0.0),
            "top_logprobs": [{"token": other, "logprob": value} for other, value in top.items()],
        }
        for token, top in says.tokens or ()
    ]


def _openai(says):
    refused = says.end == "refusal"
    message = {
        "role": "assistant",
        "content": None if refused else says.text,
        "refusal": says.text if refused else None,
    }
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "length" if says.end == "length" else "stop",
        "logprobs": says.tokens and {"content": _tokens(says)},
    }
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def _anthropic(says):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [{"type": "text", "text": says.text}] if says.text else [],
        "stop_reason": {"stop": "end_turn", "length": "max_tokens"}.get(says.end, says.end),
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def _gemini(says):
    candidate = {
        "content": {"role": "model", "parts": [{"text": says.text}] if says.text else []},
        "finishReason": {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[says.end],
    }
    if says.tokens:
        candidate["logprobsResult"] = {
            "chosenCandidates": [{"token": token} for token, _ in says.tokens],
            "topCandidates": [
                {"candidates": [{"token": t, "logProbability": p} for t, p in top.items()]}
                for _, top in says.tokens
            ],
        }
    return {"candidates": [candidate]}


def _ollama(says):
    return {
        "model": "m",
        "message": {"role": "assistant", "content": says.text},
        "done": True,
        "done_reason": "length" if says.end == "length" else "stop",
        "logprobs": _tokens(says),
    }


_ROUTES = {
    "/chat/completions": (_openai, lambda f: {"error": {"message": f.message, "code": None}}),
    "/v1/messages": (_anthropic, lambda f: {"type": "error", "error": {"message": f.message}}),
    ":generateContent": (_gemini, lambda f: {"error": {"code": f.status, "message": f.message}}),
    "/api/chat": (_ollama, lambda f: {"error": f.message}),
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # connections are kept, as by the real ones
    disable_nagle_algorithm = True

    def do_POST(self):
        api = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api.requests.append({"path": self.path, "headers": self.headers, "body": body})
        if api.script:
            step = api.script.pop(0) if len(api.script) > 1 else api.script[0]
        elif "contents" in body:
            step = Says(answer(body["contents"][0]["parts"][0]["text"]))
        else:
            step = Says(answer(body["messages"][-1]["content"]))
        if step is HANGS:
            api.closing.wait()
            self.close_connection = True
            return
        success, failure = next(v for end, v in _ROUTES.items() if self.path.endswith(end))
        failed = isinstance(step, Fails)
        content = json.dumps(failure(step) if failed else success(step)).encode()
        self.send_response(step.status if failed else 200)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(content))}
        for name, value in (headers | (step.headers if failed else {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class HostedAPI(ThreadingHTTPServer):
    """Plays `script` in turn, its last step for ever. With no script, it answers by rule."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.requests = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

"""What is sent to each kind of server, and how its replies are read. No I/O."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import orjson

from fr_hpc.errors import CutOffError, JudgeError, RequestError
from fr_hpc.servers.spec import Api

Messages = Sequence[Mapping[str, Any]]

_MAX_QUESTIONS = 64
_OLLAMA_MAX_BYTES = 64 * 1024
_OLLAMA_OPTIONS = {"temperature", "seed", "top_p", "top_k", "min_p", "stop"}
_OLLAMA_OPTIONS |= {"presence_penalty", "frequency_penalty"}
_TOP_LOGPROBS = 20  # the most that vLLM and Ollama give
# Below this the model was about to say something else, and the letters' ratios mean nothing.
_LEAST_MASS = 0.01
_DECORATION = " \t\r\n*\"'`([]).:▁Ġ"


class Request(NamedTuple):
    """`read` raises a CheckError for an unusable answer, and a plain error for a malformed one."""

    api: Api
    route: str
    body: bytes
    read: Callable[[Any], Any]


class _Completion(NamedTuple):
    text: str
    ending: str | None
    tokens: list[dict[str, Any]]


@dataclass
class Dialect:
    """`flavour` is "vllm", "ollama", or anything else for plain OpenAI chat and /v1/systemone."""

    flavour: str
    model: str
    ollama_options: dict[str, Any] = field(default_factory=dict)

    def chat(
        self,
        messages: Messages,
        schema: Mapping[str, Any] | None,
        max_tokens: int,
        extra: Mapping[str, Any],
    ) -> Request:
        if schema is not None and self.flavour == "ollama":
            extra = {"format": schema, **extra}
        elif schema is not None:
            shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
            extra = {"response_format": shape, **extra}
        return self._completion(messages, max_tokens, extra, partial(_text, schema is not None))

    def choose(self, messages: Messages, letters: Sequence[str]) -> Request:
        extra: dict[str, Any] = {"logprobs": True, "top_logprobs": _TOP_LOGPROBS}
        # Only vLLM's logprobs follow a constraint. Ollama's ignore it, so it gets none.
        if self.flavour == "vllm":
            extra["structured_outputs"] = {"choice": list(letters)}
        return self._completion(messages, 1, extra, partial(_probabilities, list(letters)))

    def decide(self, state: Any, questions: Mapping[str, Any]) -> Iterator[Request]:
        """As few requests as the limits allow."""
        is_ollama = self.flavour == "ollama"
        room = _OLLAMA_MAX_BYTES - len(_encode([self.model, state])) - 64 if is_ollama else 0
        batches: list[dict[str, Any]] = []
        used = 0
        for name, question in questions.items():
            size = len(_encode({name: question})) if is_ollama else 0
            if not batches or len(batches[-1]) == _MAX_QUESTIONS or used + size > room:
                batches.append({})
                used = 0
            batches[-1][name] = question
            used += size
        for batch in batches:
            body = _encode({"model": self.model, "state": state, "questions": batch})
            yield Request("systemone", "/v1/systemone", body, partial(_answers, list(batch)))

    def canary(self, api: Api) -> Request:
        """The smallest request that makes the model itself work."""
        if api == "chat":
            return self._completion([{"role": "user", "content": "Say yes."}], 1, {}, str)
        question = {
            "type": "choice",
            "instructions": "Which colour is named?",
            "criteria": {"blue": "Blue is named", "red": "Red is named"},
        }
        return next(self.decide("The sky is blue.", {"colour": question}))

    def _completion(
        self,
        messages: Messages,
        max_tokens: int,
        extra: Mapping[str, Any],
        read: Callable[[_Completion], Any],
    ) -> Request:
        body: dict[str, Any] = {"model": self.model, "messages": messages}
        if self.flavour != "ollama":
            body |= {"temperature": 0, "max_tokens": max_tokens}
            if self.flavour == "vllm":
                body["chat_template_kwargs"] = {"enable_thinking": False}
            data = _encode(body | dict(extra))
            return Request("chat", "/v1/chat/completions", data, lambda r: read(_from_openai(r)))
        # Ollama's OpenAI route cuts a long prompt without a word. Only its own can be told not to.
        body |= {"stream": False, "think": False, "truncate": False, "shift": False}
        options = {"temperature": 0, "num_predict": max_tokens, **self.ollama_options}
        for name, value in extra.items():
            (options if name in _OLLAMA_OPTIONS else body)[name] = value
        body["options"] = options | body.get("options", {})
        return Request("chat", "/api/chat", _encode(body), lambda r: read(_from_ollama(r)))


def _encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError as error:
        raise RequestError(f"The request can't be written as JSON: {error}.") from None


def _from_openai(reply: Any) -> _Completion:
    choice = reply["choices"][0]
    tokens = (choice.get("logprobs") or {}).get("content") or []
    return _complete(choice["message"]["content"], choice.get("finish_reason"), tokens)


def _from_ollama(reply: Any) -> _Completion:
    ending = reply.get("done_reason") if reply["done"] else "abort"
    return _complete(reply["message"]["content"], ending, reply.get("logprobs") or [])


def _complete(text: Any, ending: str | None, tokens: list[dict[str, Any]]) -> _Completion:
    if ending in ("abort", "error"):
        raise ValueError("the server broke off its reply")
    if ending == "content_filter" or (text is None and ending != "length"):
        raise RequestError(f"The model gave no text (finish reason: {ending}).")
    if not isinstance(text, str | None):
        raise TypeError("the content is not text")
    return _Completion(text or "", ending, tokens)


def _text(is_json: bool, completion: _Completion) -> str:
    text = completion.text
    # Ollama can pad a finished JSON object with blanks until the limit.
    if completion.ending == "length" and not (is_json and _is_whole_json(text)):
        raise CutOffError("The reply was cut off at the token limit.", reply=text)
    return text


def _is_whole_json(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict | list)
    except orjson.JSONDecodeError:
        return False


def _probabilities(letters: list[str], completion: _Completion) -> dict[str, float]:
    mass = dict.fromkeys(letters, 0.0)
    if completion.tokens and (candidates := completion.tokens[0].get("top_logprobs")):
        for candidate in candidates:
            if (letter := candidate["token"].strip(_DECORATION)) in mass:
                logprob = candidate["logprob"]  # JSON has no -inf, so some send null
                mass[letter] += 0 if logprob is None else math.exp(min(logprob, 0))
    elif (letter := completion.text.strip(_DECORATION)) in mass:  # a server without logprobs
        mass[letter] = 1
    if (total := sum(mass.values())) < _LEAST_MASS:
        said = completion.text
        raise JudgeError(f"The model answered {said!r}, not one of {', '.join(letters)}.", said)
    return {letter: share / total for letter, share in mass.items()}


def _answers(names: list[str], reply: Any) -> dict[str, dict[str, Any]]:
    if reply.get("truncated"):
        raise RequestError("The state is too long: the server read only its beginning.")
    return {name: dict(reply["answers"][name]) for name in names}


def tokens_in(reply: Any) -> tuple[int, int]:
    """The prompt and generated tokens that a reply reports, in any of three spellings."""
    usage = reply["usage"] if isinstance(reply.get("usage"), dict) else reply
    prompt, generated = (
        next((usage[name] for name in names if isinstance(usage.get(name), int)), 0)
        for names in (
            ("prompt_tokens", "input_tokens", "prompt_eval_count"),
            ("completion_tokens", "output_tokens", "eval_count"),
        )
    )
    return prompt, generated


def error_in(body: bytes) -> str:
    """The server's own words for an error, in any of its shapes."""
    try:
        error = orjson.loads(body)
    except orjson.JSONDecodeError:
        error = body.decode(errors="replace")
    for key in ("error", "detail", "message"):
        if isinstance(error, dict):
            error = error.get(key, error)
    return re.sub(r"\s+", " ", str(error)).strip()[:500]

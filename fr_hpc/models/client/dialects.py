"""What is sent to chat and decision endpoints, and how their replies are read. No I/O."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import orjson

from fr_hpc.errors import CutOffError, JudgeError, RequestError
from fr_hpc.models.client.faults import Fault

T = TypeVar("T")
Api = Literal["chat", "systemone"]
Messages = Sequence[Mapping[str, Any]]
Schema = Mapping[str, Any]

MAX_QUESTIONS = 64  # in one request
_TOP_LOGPROBS = 20  # the most that vLLM, Ollama and OpenAI's chat give
_OLLAMA_OPTIONS = {"temperature", "seed", "top_p", "top_k", "min_p", "stop"}
_OLLAMA_OPTIONS |= {"presence_penalty", "frequency_penalty"}
# Below this the model was about to say something else, and the letters' ratios mean nothing.
_LEAST_MASS = 0.01
_DECORATION = " \t\r\n*\"'`([]).:▁Ġ"


class Request(NamedTuple):
    system: str
    user: str
    max_tokens: int = 4096
    schema: Schema | None = None
    logprobs: bool = False

    @property
    def messages(self) -> Messages:
        return [{"role": "system", "content": self.system}, {"role": "user", "content": self.user}]


class Token(NamedTuple):
    text: str
    logprobs: dict[str, float]  # of the likeliest tokens at its place


class Reply(NamedTuple):
    text: str
    tokens: tuple[Token, ...] = ()
    cut_off: bool = False
    refusal: str | None = None

    def whole(self, model: object) -> "Reply":
        """This reply, unless it was refused or cut off. `model` is named in the error."""
        if self.refusal is not None:
            raise RequestError(f"{model} refused this text: {self.refusal}", self.text)
        if self.cut_off:
            limit = "its token limit, or at the end of its context"
            raise CutOffError(f"The reply of {model} was cut off at {limit}.", self.text)
        return self

    @property
    def first_logprobs(self) -> dict[str, float]:
        """Of the likeliest first tokens. Without logprobs, the text counts as certain."""
        return (self.tokens[0].logprobs if self.tokens else {}) or {self.text: 0.0}

    def chances(self, letters: Sequence[str]) -> dict[str, float]:
        """Each letter's probability as the first token. They add up to 1."""
        mass = dict.fromkeys(letters, 0.0)
        for token, logprob in self.first_logprobs.items():
            if (letter := token.strip(_DECORATION)) in mass:
                mass[letter] += math.exp(min(logprob, 0))
        if (total := sum(mass.values())) < _LEAST_MASS:
            wanted = ", ".join(letters)
            raise JudgeError(f"The model answered {self.text!r}, not one of {wanted}.", self.text)
        return {letter: share / total for letter, share in mass.items()}


class Call(NamedTuple, Generic[T]):
    """A request as it is sent. `read` raises a plain error if the reply is malformed."""

    api: Api
    route: str
    body: dict[str, Any]
    read: Callable[[Any], T]


class Dialect:
    """OpenAI's chat and /v1/systemone, with only their standard fields."""

    max_questions: int | None = None  # until it is known whether one can sway another
    raw_logprobs = 5  # the most that OpenAI's completions give

    def __init__(self, model: str, **always: Any) -> None:
        self.model = model
        self._always = always  # fields of every chat request

    def chat(
        self, messages: Messages, max_tokens: int = 1024, schema: Schema | None = None, **extra: Any
    ) -> Call[Reply]:
        body = {"model": self.model, "messages": messages, "max_tokens": max_tokens}
        if schema is not None:
            shape = {"name": "reply", "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        body |= {"temperature": 0} | self._always | extra
        return Call("chat", "/v1/chat/completions", body, _read_openai)

    def choose(self, messages: Messages, letters: Sequence[str]) -> Call[Reply]:
        return self.first_token(messages)

    def first_token(self, prompt: str | Messages, **extra: Any) -> Call[Reply]:
        if not isinstance(prompt, str):
            wanted: dict[str, Any] = {"logprobs": True, "top_logprobs": _TOP_LOGPROBS}
            return self.chat(prompt, 1, **wanted | extra)
        body = {"model": self.model, "prompt": prompt, "max_tokens": 1, "temperature": 0}
        body |= {"logprobs": self.raw_logprobs} | extra
        return Call("chat", "/v1/completions", body, _read_raw)

    def decide(self, state: Any, questions: Mapping[str, Any]) -> Iterator[Call[Any]]:
        listed, size = list(questions.items()), self.max_questions or 1
        for start in range(0, len(listed), size):
            yield self.questions(state, dict(listed[start : start + size]))

    def questions(self, state: Any, questions: dict[str, Any]) -> Call[Any]:
        body = {"model": self.model, "state": state, "questions": questions}
        return Call("systemone", "/v1/systemone", body, partial(_read_answers, list(questions)))

    def canary(self, api: Api) -> Call[Any]:
        """The smallest request that makes the model itself work."""
        if api == "chat":
            return self.chat([{"role": "user", "content": "Say yes."}], 1)
        colours = {"blue": "Blue is named", "red": "Red is named"}
        question = {"type": "choice", "instructions": "Which colour is named?", "criteria": colours}
        return self.questions("The sky is blue.", {"colour": question})


class KevDialect(Dialect):
    max_questions = MAX_QUESTIONS  # each sees only the state


class VllmDialect(Dialect):
    max_questions = MAX_QUESTIONS  # each is a request of its own to the engine
    raw_logprobs = _TOP_LOGPROBS

    def __init__(self, model: str) -> None:
        super().__init__(model, chat_template_kwargs={"enable_thinking": False})

    def choose(self, messages: Messages, letters: Sequence[str]) -> Call[Reply]:
        call = super().choose(messages, letters)
        # Only vLLM's logprobs follow a constraint. Ollama's ignore it.
        call.body["structured_outputs"] = {"choice": list(letters)}
        return call


class OllamaDialect(Dialect):
    """Ollama's own chat route, because its OpenAI route cuts a long prompt without a word."""

    max_questions = 1  # Nimble's prompt for each question holds all the others, which can sway it

    def chat(
        self, messages: Messages, max_tokens: int = 1024, schema: Schema | None = None, **extra: Any
    ) -> Call[Reply]:
        body: dict[str, Any] = {"model": self.model, "messages": messages}
        body |= {"stream": False, "think": False, "truncate": False, "shift": False}
        if schema is not None:
            body["format"] = schema
        options = {"temperature": 0, "num_predict": max_tokens, **self._always}
        for name, value in extra.items():
            (options if name in _OLLAMA_OPTIONS else body)[name] = value
        body["options"] = options | body.get("options", {})
        return Call("chat", "/api/chat", body, _read_ollama)

    def first_token(self, prompt: str | Messages, **extra: Any) -> Call[Reply]:
        if not isinstance(prompt, str):
            return super().first_token(prompt, **extra)
        body = super().first_token([], **extra).body | {"prompt": prompt, "raw": True}
        del body["messages"]
        return Call("chat", "/api/generate", body, _read_ollama)


def _read_openai(reply: Any) -> Reply:
    if not reply["choices"]:
        return Reply("", refusal="it gave an empty reply.")
    choice = reply["choices"][0]
    if refusal := choice["message"].get("refusal"):
        return Reply(refusal, refusal=refusal)
    tokens = (choice.get("logprobs") or {}).get("content")
    return _reply(choice["message"]["content"], choice.get("finish_reason"), tokens)


def _read_raw(reply: Any) -> Reply:
    choice = reply["choices"][0]
    logprobs = choice.get("logprobs") or {}
    read = _reply(choice["text"], choice.get("finish_reason"), logprobs.get("content"))
    if places := logprobs.get("top_logprobs"):  # llama.cpp gives chat's form instead
        known = {token: logprob for token, logprob in places[0].items() if logprob is not None}
        return read._replace(tokens=(Token(read.text, known),))
    return read


def _read_ollama(reply: Any) -> Reply:
    ending = reply.get("done_reason") if reply["done"] else "abort"
    text = reply["response"] if "response" in reply else reply["message"]["content"]
    return _reply(text, ending, reply.get("logprobs"))


def _reply(text: Any, ending: str | None, tokens: Any) -> Reply:
    if ending in ("abort", "error") or not isinstance(text, str | None):
        raise ValueError("the reply was broken off, or is not text")
    if ending == "content_filter" or (text is None and ending != "length"):
        return Reply(text or "", refusal=f"it ended with '{ending}' and no whole text.")
    cut_off = ending == "length" and not _is_padded_json(text or "")
    return Reply(text or "", tuple(map(_token, tokens or ())), cut_off)


def _token(token: Any) -> Token:
    # JSON has no -inf, so some servers send null.
    known = [top for top in token.get("top_logprobs") or () if top["logprob"] is not None]
    # Two tokens can have the same text. Sorted, the likelier of them is kept.
    return Token(token["token"], dict(sorted((top["token"], top["logprob"]) for top in known)))


def _is_padded_json(text: str) -> bool:
    """Under a schema, a model may follow finished JSON with white space up to the token limit."""
    try:
        return text[-1:].isspace() and isinstance(orjson.loads(text), dict | list)
    except orjson.JSONDecodeError:
        return False


def _read_answers(names: list[str], reply: Any) -> dict[str, dict[str, Any]]:
    if reply.get("truncated"):
        raise Fault("the state is too long, and the server read only its beginning.", 413)
    return {name: dict(reply["answers"][name]) for name in names}


def tokens_in(reply: Any) -> tuple[int, int]:
    """The prompt and generated tokens that a reply reports, in any of three spellings."""
    usage = reply["usage"] if isinstance(reply.get("usage"), dict) else reply

    def count(*names: str) -> int:
        return next((usage[name] for name in names if isinstance(usage.get(name), int)), 0)

    prompt = count("prompt_tokens", "input_tokens", "prompt_eval_count")
    return prompt, count("completion_tokens", "output_tokens", "eval_count")

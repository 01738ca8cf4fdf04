"""A model in Ollama, through the `ollama` client."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar

from fr_hpc.models.providers.base import (
    TOP_LOGPROBS,
    Provider,
    Reply,
    Request,
    Token,
    call,
    headers_for,
)


class OllamaProvider(Provider):
    """Wraps `ollama.Client` or `ollama.AsyncClient`. It needs a `model`."""

    label = "Ollama model"
    optional: ClassVar[Mapping[str, str]] = {"logprobs": "logprobs", "think": "think"}

    def __init__(
        self,
        client: Any,
        model: str | None = None,
        *,
        timeout_s: float = 600.0,  # it loads the model first, and answers one request at a time
        retries: int = 4,
        concurrency: int = 4,
    ) -> None:
        super().__init__(
            client, model, timeout_s=timeout_s, retries=retries, concurrency=concurrency
        )

    async def _send(self, request: Request, wanted: frozenset[str]) -> Reply:
        body: dict[str, Any] = {
            "model": self.model,
            "messages": [
                {"role": "system", "content": request.system},
                {"role": "user", "content": request.user},
            ],
            "options": {"temperature": 0, "num_predict": request.max_tokens},
            "stream": False,
            "truncate": False,
            "shift": False,
        }
        if request.schema:
            body["format"] = request.schema
        if "think" in wanted:
            body["think"] = False
        if request.logprobs and "logprobs" in wanted:
            body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        answer = await self._post_chat(body)
        text = answer["message"].get("content") or ""
        stopped_early = answer.get("done_reason") == "length" or answer.get("done") is False
        return Reply(
            text,
            tuple(
                Token(
                    token["token"],
                    {top["token"]: top["logprob"] for top in token.get("top_logprobs", ())},
                )
                for token in answer.get("logprobs") or ()
            ),
            cut_off=stopped_early and not _is_padded_json(text),
        )

    async def _post_chat(self, body: dict[str, Any]) -> Any:
        from ollama import ResponseError

        # The client's chat() can't send `truncate`, without which Ollama cuts a long prompt in
        # silence. Its connection has the user's host and headers, so we post through that.
        http = self._client._client
        response = await call(
            http.post,
            url="/api/chat",
            json=body,
            headers=headers_for(http.post),
            timeout=http.timeout if http.timeout.read else self._timeout_s,
        )
        if response.is_error:
            error = ResponseError(response.text, response.status_code)
            vars(error)["response"] = response  # for its Retry-After
            raise error
        return response.json()


def _is_padded_json(text: str) -> bool:
    """Under a schema, Ollama may follow finished JSON with white space up to the token limit."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return text[-2:].isspace()

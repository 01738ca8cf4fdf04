"""OpenAI, and any endpoint that speaks its chat API, through the `openai` SDK."""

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
    without_retries,
)


class OpenAIProvider(Provider):
    """Wraps `openai.OpenAI` or `openai.AsyncOpenAI`."""

    label = "OpenAI model"
    default_model = "gpt-4o-mini"
    optional: ClassVar[Mapping[str, str]] = {
        "schema": "response.format|json.schema|structured output",
        "logprobs": "logprobs",
        "temperature": "temperature",
        # Reasoning models take only the new name, and some compatible servers only the old.
        "max_tokens": "unsupported.*max_completion_tokens",
    }

    async def _send(self, request: Request, wanted: frozenset[str]) -> Reply:
        limit = "max_tokens" if "max_tokens" in wanted else "max_completion_tokens"
        options: dict[str, Any] = {limit: request.max_tokens}
        if "temperature" in wanted:
            options["temperature"] = 0
        if request.schema and "schema" in wanted:
            options["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": True, "schema": request.schema},
            }
        if request.logprobs and "logprobs" in wanted:
            options |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        create = without_retries(self._client).chat.completions.create
        completion = await call(
            create,
            model=self.model,
            messages=[
                {"role": "system", "content": request.system},
                {"role": "user", "content": request.user},
            ],
            extra_headers=headers_for(create),
            **options,
        )
        if not completion.choices:
            return Reply("")
        choice = completion.choices[0]
        finish = getattr(choice, "finish_reason", None)
        filtered = "a content filter stopped it." if finish == "content_filter" else None
        tokens = getattr(getattr(choice, "logprobs", None), "content", None) or ()
        refusal = getattr(choice.message, "refusal", None)
        return Reply(
            choice.message.content or refusal or "",
            tuple(
                Token(token.token, {top.token: top.logprob for top in token.top_logprobs or ()})
                for token in tokens
            ),
            cut_off=finish == "length",
            refusal=refusal or filtered,
        )

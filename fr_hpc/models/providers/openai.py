"""OpenAI, and any endpoint that speaks its chat API, through the `openai` SDK."""

import re

import msgspec

from fr_hpc.models.client.dialects import Dialect, Reply, Request
from fr_hpc.models.providers.base import TOP_LOGPROBS, Provider, call, headers_for, without_retries

_REASONS = re.compile(r"o\d|gpt-[5-9](?!.*-chat)")
# From 5.1 on reasoning can be switched off, and only then are a temperature and logprobs taken.
_MAY_NOT_REASON = re.compile(r"gpt-5\.\d(?!.*-(pro|codex|chat))")


class OpenAIProvider(Provider):
    """Wraps `openai.OpenAI` or `openai.AsyncOpenAI`."""

    label = "OpenAI model"
    sdk = "openai"
    key_variable = "OPENAI_API_KEY"
    maker_host = "api.openai.com"
    default_model = "gpt-5.4-mini"
    optional = {
        "schema": "response.format|json.schema|structured output",
        "logprobs": "logprobs",
        "temperature": "temperature",
        "no reasoning": "reasoning.effort",
        # Reasoning models take only the new name, and some compatible servers only the old.
        "max_tokens": "unsupported.*max_completion_tokens",
    }

    def _not_taken(self) -> set[str]:
        if _MAY_NOT_REASON.match(self.model):
            return {"max_tokens"}
        if _REASONS.match(self.model):
            return {"max_tokens", "no reasoning", "temperature", "logprobs"}
        return {"no reasoning"}

    async def _send(self, request: Request, wanted: frozenset[str]) -> Reply:
        schema = request.schema if "schema" in wanted else None
        *_, body, read = Dialect(self.model).chat(request.messages, request.max_tokens, schema)
        if schema:
            body["response_format"]["json_schema"]["strict"] = True
        if request.logprobs and "logprobs" in wanted:
            body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        if "temperature" not in wanted:
            del body["temperature"]
        if "max_tokens" not in wanted:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if "no reasoning" in wanted:
            body["extra_body"] = {"reasoning_effort": "none"}
        create = without_retries(self._client).chat.completions.create
        completion = await call(create, extra_headers=headers_for(create), **body)
        return read(msgspec.to_builtins(completion, enc_hook=vars))

"""OpenAI, and any endpoint that speaks its chat API, through the `openai` SDK."""

import msgspec

from fr_hpc.models.client.dialects import TOP_LOGPROBS, Dialect, Reply, Request
from fr_hpc.models.providers.base import Provider, call, headers_for, without_retries


class OpenAIProvider(Provider):
    """Wraps `openai.OpenAI` or `openai.AsyncOpenAI`."""

    label = "OpenAI model"
    sdk = "openai"
    key_variable = "OPENAI_API_KEY"
    default_model = "gpt-4o-mini"
    optional = {
        "schema": "response.format|json.schema|structured output",
        "logprobs": "logprobs",
        "temperature": "temperature",
        # Reasoning models take only the new name, and some compatible servers only the old.
        "max_tokens": "unsupported.*max_completion_tokens",
    }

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
        create = without_retries(self._client).chat.completions.create
        completion = await call(create, extra_headers=headers_for(create), **body)
        return read(msgspec.to_builtins(completion, enc_hook=vars))

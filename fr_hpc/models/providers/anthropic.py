"""Claude, through the `anthropic` SDK. Its API has no logprobs."""

from typing import Any

from fr_hpc.models.client import Reply, Request
from fr_hpc.models.providers.base import Provider, call, headers_for, without_retries


class AnthropicProvider(Provider):
    """Wraps `anthropic.Anthropic` or `anthropic.AsyncAnthropic`."""

    label = "Anthropic model"
    sdk = "anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    maker_host = "api.anthropic.com"
    default_model = "claude-haiku-4-5-20251001"
    optional = {
        "schema": "output.config|output.format|structured output|schema",
        "temperature": "temperature",
    }

    async def _send(self, request: Request, wanted: frozenset[str]) -> Reply:
        # These go in the body as they are, since not every version of the SDK has them.
        extra: dict[str, Any] = {"temperature": 0} if "temperature" in wanted else {}
        if request.schema and "schema" in wanted:
            extra["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        create = without_retries(self._client).messages.create
        message = await call(
            create,
            model=self.model,
            system=request.system,
            messages=[{"role": "user", "content": request.user}],
            max_tokens=request.max_tokens,
            extra_body=extra,
            extra_headers=headers_for(create),
        )
        stop = getattr(message, "stop_reason", None)
        return Reply(
            "".join(getattr(block, "text", None) or "" for block in message.content),
            cut_off=stop in ("max_tokens", "model_context_window_exceeded", "pause_turn"),
            refusal=f"it stopped with '{stop}'." if stop == "refusal" else None,
        )

"""Gemini, through the `google-genai` SDK."""

import re
from typing import Any

from fr_hpc.models.client.dialects import Reply, Request, Token
from fr_hpc.models.providers.base import TOP_LOGPROBS, Provider, call


class GeminiProvider(Provider):
    """Wraps `google.genai.Client`, or its async half `client.aio`."""

    label = "Gemini model"
    sdk = "google.genai"
    key_variable = "GEMINI_API_KEY"
    maker_host = "generativelanguage.googleapis.com"
    default_model = "gemini-3.5-flash"
    optional = {
        "schema": "schema|json mode",
        "logprobs": "logprobs",
        "temperature": "temperature",
        "least thinking": "thinking",
    }

    def _not_taken(self) -> set[str]:
        # From Gemini 3 on, Google asks for no temperature, and thinking has levels.
        if re.search(r"gemini-[3-9]", self.model):
            return {"temperature", "logprobs"}
        return {"least thinking"}

    @staticmethod
    def open_client(sdk: Any, url: str | None, key: str | None, **http: Any) -> Any:
        options = {"base_url": url, "client_args": http}
        return sdk.Client(api_key=key or "none", http_options=options)

    async def _send(self, request: Request, wanted: frozenset[str]) -> Reply:
        config: dict[str, Any] = {
            "system_instruction": request.system,
            "max_output_tokens": request.max_tokens,
            "automatic_function_calling": {"disable": True},
            "http_options": {"retry_options": {"attempts": 1}},
        }
        if "temperature" in wanted:
            config["temperature"] = 0
        if "least thinking" in wanted:
            # Only Flash up to 3.6 has "minimal". It goes in the body, since older SDKs lack levels.
            level = "minimal" if re.search(r"-3(\.[0-6])?-flash", self.model) else "low"
            thinking = {"generationConfig": {"thinkingConfig": {"thinkingLevel": level}}}
            config["http_options"]["extra_body"] = thinking
        if request.schema and "schema" in wanted:
            config["response_mime_type"] = "application/json"
            config["response_json_schema"] = request.schema
        if request.logprobs and "logprobs" in wanted:
            config |= {"response_logprobs": True, "logprobs": TOP_LOGPROBS}
        response = await call(
            self._client.models.generate_content,
            model=self.model,
            contents=request.user,
            config=config,
        )
        text = response.text or ""
        if blocked := getattr(getattr(response, "prompt_feedback", None), "block_reason", None):
            return Reply(text, refusal=f"it blocked the prompt ({blocked.name}).")
        if not getattr(response, "candidates", None):
            return Reply(text)
        candidate = response.candidates[0]
        finish = candidate.finish_reason.name if candidate.finish_reason else "STOP"
        return Reply(
            text,
            _tokens(candidate.logprobs_result),
            cut_off=finish == "MAX_TOKENS",
            refusal=None if finish in ("STOP", "MAX_TOKENS") else f"it stopped with {finish}.",
        )


def _tokens(logprobs: Any) -> tuple[Token, ...]:
    if logprobs is None:
        return ()
    places = zip(logprobs.chosen_candidates or (), logprobs.top_candidates or (), strict=False)
    # Protocol buffers leave out a field that is zero or empty.
    return tuple(
        Token(
            chosen.token or "",
            {top.token or "": top.log_probability or 0.0 for top in place.candidates or ()},
        )
        for chosen, place in places
    )

"""A model in Ollama, through the `ollama` client."""

from typing import Any

from fr_hpc.models.client import Fault
from fr_hpc.models.client.dialects import OllamaDialect, Reply, Request
from fr_hpc.models.providers.base import TOP_LOGPROBS, Provider, call, headers_for


class OllamaProvider(Provider):
    """Wraps `ollama.Client` or `ollama.AsyncClient`. It needs a `model`."""

    label = "Ollama model"
    sdk = "ollama"
    key_variable = "OLLAMA_API_KEY"
    maker_host = "ollama.com"
    is_local = True
    default_timeout_s = 600.0  # it loads the model first, and answers one request at a time
    default_concurrency = 4
    optional = {"logprobs": "logprobs", "think": "think"}

    @staticmethod
    def open_client(sdk: Any, url: str | None, key: str | None, **http: Any) -> Any:
        return sdk.Client(url, headers={"Authorization": f"Bearer {key}"} if key else {}, **http)

    async def _send(self, request: Request, wanted: frozenset[str]) -> Reply:
        dialect = OllamaDialect(self.model)
        _, route, body, read = dialect.chat(request.messages, request.max_tokens, request.schema)
        if "think" not in wanted:
            del body["think"]
        if request.logprobs and "logprobs" in wanted:
            body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        # The client's chat() can't send `truncate`, without which Ollama cuts a long prompt in
        # silence. Its connection has the user's host and headers, so we post through that.
        http = self._client._client
        timeout = http.timeout if http.timeout.read else self._timeout_s
        response = await call(
            http.post, url=route, json=body, headers=headers_for(http.post), timeout=timeout
        )
        if response.is_error:
            raise Fault(response.text, response.status_code, response.headers.get("Retry-After"))
        return read(response.json())

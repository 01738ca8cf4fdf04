"""A grounding judge that is too large to embed, and so runs on a vLLM server."""

import atexit
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from fr_hpc.errors import SettingsError
from fr_hpc.loops import all_or_none
from fr_hpc.models.client.dialects import Token
from fr_hpc.models.special_tokens import Defuse, defuse, defuser_of
from fr_hpc.servers import Server, ServerSpec
from fr_hpc.settings import parse
from fr_hpc.validation.judges.grounding import GroundingJudge
from fr_hpc.validation.roles import Pair

REMOTE_CODE = "--trust-remote-code"
# A second checker in this process shares the first one's server, as the GPU has no room for two.
_started: dict[str, Server] = {}


class LargeJudge(GroundingJudge):
    """A subclass names its model and writes `ask`."""

    suits_hosts = True
    context_tokens = 32_768
    reading_chars = 8000
    window_words = 10_000  # fits that context at three tokens a word
    needs_remote_code = False
    server: Server

    def server_table(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The user's table for its server, completed. One of another kind stands as it is."""
        if "url" in given or given.get("kind", "vllm") != "vllm":
            return dict(given)
        name, _, revision = self.model.partition("@")
        own = {"kind": "vllm", "model": name, "context_tokens": self.context_tokens}
        if revision and given.get("model", name) == name:
            own["revision"] = revision
        return own | dict(given)

    def check_server(self, spec: ServerSpec) -> None:
        if not (self.needs_remote_code and spec.kind == "vllm" and spec.url is None):
            return
        if REMOTE_CODE not in spec.flags:
            raise SettingsError(
                f"The judge '{self.name}' runs Python code that comes with {spec.model}. To allow "
                f'that, give its server args = ["{REMOTE_CODE}"]: in a job file under '
                f"[servers.{self.name}], or in FactChecker's `judge_servers`."
            )
        if spec.hub_models() and not spec.revision and not Path(str(spec.model)).exists():
            raise SettingsError(
                f"The code that comes with {spec.model} could change before it runs. Give the "
                f"server '{self.name}' a `revision`, or fetch the model first with `frhpc stage`."
            )

    def use(self, server: Server | Mapping[str, Any]) -> None:
        """Take a running server, or the table of one that `load` will start."""
        if isinstance(server, Mapping):
            spec = parse(ServerSpec, self.server_table(server), f"judge_servers['{self.name}']")
            self._spec = spec.relative_to(Path.cwd()).pinned()
            self.check_server(self._spec)
        else:
            self.server = server

    def load(self) -> None:
        if hasattr(self, "server"):
            return
        if (key := repr(self._spec)) not in _started:
            _started[key] = Server(self._spec, self.name).__enter__()
            atexit.register(_started[key].__exit__)
        self.server = _started[key]

    @cached_property
    def _defuse_own(self) -> Defuse:
        return defuser_of([self.model])

    async def ask(self, pair: Pair) -> float:
        raise NotImplementedError

    async def support(self, pairs: Sequence[Pair]) -> list[float]:
        defused = (Pair(*(self._defuse_own(defuse(text)) for text in pair)) for pair in pairs)
        return await all_or_none(map(self.ask, defused))


def chance_of(word: str, token: Token) -> float:
    """The summed probability of a word's spellings, at that place in a reply."""
    logprobs = token.logprobs or {token.text: 0.0}
    return min(1.0, sum(math.exp(p) for t, p in logprobs.items() if t.strip().lower() == word))

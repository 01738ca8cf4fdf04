"""Start, pin, watch, call and stop model servers."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fr_hpc.servers.group import Servers
    from fr_hpc.servers.server import Server
    from fr_hpc.servers.spec import ServerSpec

__all__ = ["Server", "ServerSpec", "Servers"]

# Imported on first use: reading a job file must not cost an import of aiohttp.
_HOMES = {"Server": "server", "ServerSpec": "spec", "Servers": "group"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

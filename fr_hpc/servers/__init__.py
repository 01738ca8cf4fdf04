"""Start, pin, watch, call and stop model servers."""

from fr_hpc.servers.kinds import ServerKind
from fr_hpc.servers.server import Server, Servers
from fr_hpc.servers.spec import ServerSpec

__all__ = ["Server", "ServerKind", "ServerSpec", "Servers"]

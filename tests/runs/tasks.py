"""A user's tasks. Each record says how it is to misbehave, and each start is logged."""

import asyncio
import ctypes
import errno
import json
import os
import resource
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

from fr_hpc.errors import UntrustedError

WAIT_FOR_GO = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)"
ODD_RESULTS = {
    "none": None,
    "set": {"value": {1, 2}},
    "own keys": {"id": "mine", "status": "draft"},
}


async def obey(record, servers):
    with Path("starts").open("a") as starts:
        starts.write(f"{record['id']} {os.getpid()}\n")
    while "wait_for" in record and not Path(record["wait_for"]).exists():
        await asyncio.sleep(0.02)
    if Path("mended").exists():
        return {"double": 2 * record["n"]}
    match record.get("do"):
        case "raise":
            raise ValueError("no good \ud800")
        case "exit":
            sys.exit(3)
        case "cancel":
            raise asyncio.CancelledError
        case "crash":
            await asyncio.sleep(0.05)  # so that its neighbours are in flight too
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        case "die":
            os._exit(1)
        case "hang":
            await asyncio.Event().wait()
        case "stick":
            while True:
                ctypes.PyDLL(None).sleep(3600)  # PyDLL keeps the interpreter's lock
        case "kill all":
            await asyncio.sleep(0.05)
            os.killpg(0, signal.SIGKILL)
        case "daemon":
            daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
            Path("daemon").write_text(str(daemon.pid))
            while True:
                ctypes.PyDLL(None).sleep(3600)
        case "distrust":
            raise UntrustedError("The judge says yes to everything.")
        case "shout":
            raise ValueError("\x1b]0;title\x07 \x1b[2J \x9b2J")
        case "fill disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        case "linger":
            await asyncio.sleep(0.2)
        case odd if odd in ODD_RESULTS:
            return ODD_RESULTS[odd]
    return {"double": 2 * record["n"]}


def plain(record, servers):
    if record.get("do") == "stop":
        raise StopIteration
    return {"double": 2 * record["n"], "heavy": sorted({"torch", "aiohttp"} & set(sys.modules))}


def own_client(record, servers):
    """Calls the server's URL itself, and so sees a dead one as a plain exception."""
    asyncio.run(obey(record, servers))
    message = {"role": "user", "content": record.get("say", "Hello.")}
    body = json.dumps({"messages": [message]}).encode()
    url, headers = f"{servers['llm'].url}/v1/chat/completions", {"content-type": "application/json"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, body, headers)) as reply:
        return {"double": 2 * record["n"], "http": reply.status}


def with_helper(record, servers):
    """Runs a program, which a scheduler's signal reaches too."""
    asyncio.run(obey(record, servers))
    subprocess.run([sys.executable, "-c", WAIT_FOR_GO], check=True)
    return {}


async def bulky(record, servers):
    return await obey(record, servers) | {"filler": "x" * 20_000}

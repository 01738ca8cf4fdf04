"""The task of the chaos and faults benchmarks. A record's `fault` says how it misbehaves."""

import asyncio
import ctypes
import errno
import os
import resource
import signal
import time

START_BYTES = 8
starts = os.open(f"starts/{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def misbehave(record):
    match record.get("fault"):
        case "raise":
            raise ValueError("asked for")
        case "segfault":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        case "sigkill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "stuck in C":
            while True:
                ctypes.PyDLL(None).sleep(3600)  # PyDLL keeps the interpreter's lock
        case "stale once" if not os.path.exists(mark := f"stale-{record['id']}"):  # noqa: PTH110
            os.mknod(mark)
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))


async def work(record, servers):
    os.write(starts, bytes(START_BYTES))
    fault, words = record.get("fault"), f"record {record['id']}"
    await asyncio.sleep(3600 if fault == "hang" else record.get("takes_s", 0) / 2)
    misbehave(record)
    await asyncio.sleep(record.get("takes_s", 0) / 2)
    if not servers:
        return {"reply": words}
    words += " FAULT-EXIT" if fault == "kill server" else ""
    return {"reply": await servers["llm"].chat([{"role": "user", "content": words}])}


def work_in_thread(record, servers):
    os.write(starts, bytes(START_BYTES))
    time.sleep(record["takes_s"] / 2)
    misbehave(record)
    time.sleep(record["takes_s"] / 2)
    return {"reply": f"record {record['id']}"}

"""A stand-in for a model on a device, and tasks that each keep one part of a worker busy."""

import asyncio
import os
import time
from pathlib import Path

import threadpoolctl

from fr_hpc.models.shared import Runner


class Doubler:
    """Takes 10 ms over each row, and says in which process and in how large a batch it ran."""

    def __init__(self, name, device):
        pass

    def prepare(self, rows):
        return rows

    def forward(self, batch):
        if "poison" in batch:
            raise ValueError("a poisonous row")
        if "hang" in batch and not (hung := Path(os.environ["MODEL"], "hung")).exists():
            hung.touch()
            time.sleep(600)
        time.sleep(0.01 * len(batch))
        return [{"double": 2 * row, "owner": os.getpid(), "batch": len(batch)} for row in batch]


async def on_device(record, servers):
    runner = Runner(Doubler, os.environ["MODEL"], os.environ["DEVICE"])
    (answer,) = await runner.run([record["n"]])
    return answer | {"process": os.getpid()}


async def on_cores(record, servers):
    began = time.thread_time()
    while time.thread_time() < began + 0.005:
        pass
    return {}


async def blas_threads(record, servers):
    return {"threads": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]}


async def on_server(record, servers):
    return {"said": await servers["llm"].chat([{"role": "user", "content": "Hello."}])}


async def on_nothing(record, servers):
    await asyncio.sleep(0.05)
    return {}

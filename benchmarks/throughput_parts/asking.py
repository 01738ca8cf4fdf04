"""The user's task and, as `python asking.py URL COUNT`, its requests from a bare aiohttp loop."""

import asyncio
import sys

import aiohttp

IN_FLIGHT = 512


async def ask(record, servers):
    for _ in range(record.get("times", 1)):
        reply = await servers["llm"].chat([{"role": "user", "content": record["text"]}])
    return {"reply": reply}


async def bare(url, count):
    numbers = iter(range(count))

    async def keep_asking():
        for number in numbers:
            body = {"messages": [{"role": "user", "content": f"Say {number}."}]}
            async with session.post("/v1/chat/completions", json=body) as response:
                await response.json()

    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(keep_asking() for _ in range(IN_FLIGHT)))


if __name__ == "__main__":
    asyncio.run(bare(sys.argv[1], int(sys.argv[2])))

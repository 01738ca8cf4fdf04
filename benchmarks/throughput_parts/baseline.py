"""localvectordb's FactChecker over FOLDER/input.jsonl, in its own environment.

python baseline.py documented|tuned FOLDER URL
"""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import openai
import tiktoken
from localvectordb import LocalVectorDB
from localvectordb.validation import FactChecker

RECORDS_IN_FLIGHT = 256
SEARCH_THREADS = 2


class FourCharacterTokens:
    """Sizes its chunks in place of tiktoken's vocabulary, which would have to be downloaded."""

    def encode(self, text, **_):
        return [text[at : at + 4] for at in range(0, len(text), 4)]

    encode_ordinary = encode
    decode = "".join


class Provider:
    """Its adapter can't use an async OpenAI client, and aiohttp is faster than one anyway."""

    def __init__(self, session):
        self.session = session

    async def complete(self, system, user):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        body = {"model": "stand-in", "messages": messages}
        async with self.session.post("/v1/chat/completions", json=body) as response:
            return (await response.json())["choices"][0]["message"]["content"]


def documented(store, records, url):
    http = openai.DefaultHttpxClient(trust_env=False)
    client = openai.OpenAI(api_key="none", base_url=f"{url}/v1", http_client=http)
    checker = FactChecker(store, llm=client, search_type="keyword")
    return [checker.check(record["text"], record.get("sources")) for record in records]


async def tuned(store, records, url):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(SEARCH_THREADS))
    slots = asyncio.Semaphore(RECORDS_IN_FLIGHT)
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=512)) as session:
        checker = FactChecker(store, Provider(session), search_type="keyword", max_concurrent=1000)

        async def check(record):
            async with slots:
                return await checker.check_async(record["text"], record.get("sources"))

        return await asyncio.gather(*map(check, records))


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def main(mode, folder, url):
    tiktoken.get_encoding = lambda name: FourCharacterTokens()
    # Keyword search reads no vectors.
    store = LocalVectorDB(mode, folder / "theirs", embedding_provider="mock", embedding_model="m")
    documents = read(folder / "corpus.jsonl")
    store.upsert([each["text"] for each in documents], ids=[each["id"] for each in documents])
    work = (store, read(folder / "input.jsonl"), url)
    results = documented(*work) if mode == "documented" else asyncio.run(tuned(*work))
    # It reports a failure as a result, and failing would be quick.
    assert not any(result.error for result in results)
    assert any(claim.grounded for result in results for claim in result.claims)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])

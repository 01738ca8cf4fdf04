"""From one prompt to one answer: find its passages, word the request, and ask the server."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from fr_hpc.errors import CheckError
from fr_hpc.runs.task import Record
from fr_hpc.tasks.generate.options import GenerateOptions

if TYPE_CHECKING:
    from fr_hpc.servers import Server

PLACEHOLDER = re.compile(r"\{(\w+)\}")
_WITH_PASSAGES = "Answer the question from these passages.\n\n{passages}\n\nQuestion: {question}"


class Writer:
    def __init__(self, options: GenerateOptions, stores: Sequence[str]) -> None:
        from fr_hpc.store import LocalVectorDB

        self._options = options
        self._stores = [LocalVectorDB(path, create=False) for path in stores]
        self._searching = ThreadPoolExecutor(1, "passages")
        if options.search_type != "keyword":
            for store in self._stores:
                store.embedder.load()

    async def answer(self, server: "Server", record: Record) -> Record:
        """The record with its `text`, and with the passages that were found as its `contexts`."""
        options = self._options
        if options.searches:
            found = self._searching.submit(self._passages, record["question"])
            record = record | {"contexts": await asyncio.wrap_future(found)}
        seed = seed_for(record, options.seed)
        reply = await server.reply(messages_for(record, options), seed=seed, **options.sampling())
        if not reply.text.strip():
            advice = " It reached its token limit: raise generate.max_tokens." * reply.cut_off
            raise CheckError(f"The model wrote nothing.{advice}")
        return record | {"text": reply.text, "cut_off": reply.cut_off, "seed": seed}

    def _passages(self, question: str) -> list[Record]:
        count, search_type = int(self._options.passages), self._options.search_type
        hits = [
            h for s in self._stores for h in s.query(question, search_type=search_type, k=count)
        ]
        passages, seen = [], Counter[str]()
        for hit in sorted(hits, key=lambda hit: -hit.score)[:count]:
            # Each needs an id of its own, or a citation couldn't tell two of one document apart.
            name = hit.document_id
            seen[name] += 1
            name = name if seen[name] == 1 else f"{name}#{seen[name]}"
            title = {"title": hit.title} if hit.title else {}
            passages.append({"id": name, "text": hit.content} | title)
        return passages


def seed_for(record: Record, seed: int) -> int:
    """The same whichever worker or attempt asks, and for every model of a sweep."""
    key = f"{seed}\n{record.get('prompt_id', record['id'])}\n{record.get('sample', 1)}"
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4]) >> 1


def messages_for(record: Record, options: GenerateOptions) -> list[dict[str, str]]:
    """A chat's earlier turns are kept, and its last one is worded by `options.prompt`."""
    contexts = record.get("contexts", [])
    # Where ids are numbers, a cited [2] is taken for the id and not for the second passage.
    by_id = any(context["id"].isdigit() for context in contexts)
    passages = [
        f"[{context['id'] if by_id else number}] "
        + "\n".join(filter(None, (context.get("title"), context["text"])))
        for number, context in enumerate(contexts, 1)
    ]
    fields = record | {"passages": "\n\n".join(passages)}
    template = options.prompt or (_WITH_PASSAGES if options.passages else "{question}")
    prompt = PLACEHOLDER.sub(lambda name: str(fields[name[1]]), template)
    earlier = record.get("turns", [])[:-1]
    if options.system:
        others = (turn for turn in earlier if turn["role"] != "system")
        earlier = [{"role": "system", "content": options.system}, *others]
    return [*earlier, {"role": "user", "content": prompt}]

"""From one prompt to one answer: find its passages, word the request, and ask the server."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from fr_hpc.errors import CheckError
from fr_hpc.models.special_tokens import Defuse, defuser_of
from fr_hpc.runs.job import Job
from fr_hpc.runs.replies import digest, reuse_or_ask
from fr_hpc.runs.task import Record
from fr_hpc.servers import Server
from fr_hpc.tasks.generate.options import GenerateOptions
from fr_hpc.tasks.placing import place
from fr_hpc.validation.claims.thinking import thinking, without_thinking

PLACEHOLDER = re.compile(r"\{(\w+)\}")
_WITH_PASSAGES = "Answer the question from these passages.\n\n{passages}\n\nQuestion: {question}"
_TOKENS_FOR_A_SHORT_THOUGHT = 1024


class Writer:
    def __init__(
        self, job: Job, options: GenerateOptions, server: str, stores: Sequence[str]
    ) -> None:
        from fr_hpc.store import LocalVectorDB

        self._options = options
        self._defuse = defuser_of(job.servers[server].hub_models())
        self._basis = cache(lambda: digest(job.servers[server].basis()))  # once it has its weights
        self._thinks: asyncio.Task[bool] | None = None
        embeds = stores and options.search_type != "keyword"
        table = "factcheck" if "factcheck" in job.tables and not options.device else "generate"
        device = place(job, job.table(table).get("device"), f"{table}.device") if embeds else None
        self._stores = [LocalVectorDB(path, device=device, create=False) for path in stores]
        self._searching = ThreadPoolExecutor(1, "passages")
        if embeds:
            for store in self._stores:
                store.embedder.load()

    async def answer(self, server: Server, record: Record) -> Record:
        """The record with its `text`, and with the passages that were found as its `contexts`."""
        options = self._options
        if options.searches:
            found = self._searching.submit(self._passages, record["question"])
            record = record | {"contexts": await asyncio.wrap_future(found)}
        seed = seed_for(record, options.seed)
        messages = messages_for(record, options, self._defuse)

        async def ask(_: object) -> list[tuple[str, bool]]:
            return [await self._write(server, messages, seed)]

        request = (messages, seed, options.sampling())
        ((text, cut_off),) = await reuse_or_ask(self._basis(), [request], ask, tuple[str, bool])
        return record | {"text": text, "cut_off": cut_off, "seed": seed}

    async def _write(
        self, server: Server, messages: list[dict[str, str]], seed: int
    ) -> tuple[str, bool]:
        reply = await server.reply(messages, seed=seed, **self._options.sampling())
        if not reply.text.strip():
            advice = " It reached its token limit: raise generate.max_tokens." * reply.cut_off
            raise CheckError(f"The model wrote nothing.{advice}")
        if reply.cut_off and await self._is_only_thinking(server, reply.text):
            raise CheckError(
                "The model reached its token limit while it was still thinking, and gave no "
                "answer. Raise generate.max_tokens.",
                reply.text,
            )
        return reply.text, reply.cut_off

    async def _is_only_thinking(self, server: Server, text: str) -> bool:
        if any(thinking(text)):
            return not without_thinking(text).strip()
        # Some chat templates open the thinking themselves, so a cut-off one shows no tag at all.
        if self._thinks is None or (self._thinks.done() and self._thinks.exception()):
            self._thinks = asyncio.create_task(self._thinks_unmarked(server))
        return await asyncio.shield(self._thinks)

    async def _thinks_unmarked(self, server: Server) -> bool:
        """Whether its reply to a very easy request closes thinking that it never opened."""
        options = self._options
        system = [{"role": "system", "content": options.system}] if options.system else []
        messages = [*system, {"role": "user", "content": "Reply with one word: yes."}]
        room = {"max_tokens": max(options.max_tokens, _TOKENS_FOR_A_SHORT_THOUGHT)}
        text = (await server.reply(messages, **options.sampling() | room)).text
        return any(thinking(text)) and not text.lstrip().startswith(("<", "[", "◁"))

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


def messages_for(record: Record, options: GenerateOptions, defuse: Defuse) -> list[dict[str, str]]:
    """A chat's earlier turns are kept, and its last one is worded by `options.prompt`.

    The job's own wording may hold special tokens, but the record's text may not.
    """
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
    prompt = PLACEHOLDER.sub(lambda name: defuse(str(fields[name[1]])), template)
    earlier = [turn | {"content": defuse(turn["content"])} for turn in record.get("turns", [])[:-1]]
    if options.system:
        others = (turn for turn in earlier if turn["role"] != "system")
        earlier = [{"role": "system", "content": options.system}, *others]
    return [*earlier, {"role": "user", "content": prompt}]

"""Building a store as a run: each record is a shard of the corpus, and gather publishes them."""

import asyncio
import glob
import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import orjson

from fr_hpc.access import keep_within, readers_of
from fr_hpc.errors import StoreError, UsageError
from fr_hpc.models import weights
from fr_hpc.records import fingerprint, read_documents
from fr_hpc.runs.job import Job, absolute
from fr_hpc.runs.state.directory import Summary, open_runs
from fr_hpc.runs.task import Handler, Note, Record, Row, Task, files_in
from fr_hpc.servers import Server
from fr_hpc.settings import Settings
from fr_hpc.store.manifest import DEFAULT_MODEL, READING, StoreFolder, StoreInfo, describe
from fr_hpc.tasks.placing import place


class IndexOptions(Settings, frozen=True):
    """A job file's [index] table. The job's `input` is the corpus."""

    # Where the store goes.
    store: str
    # A sentence-transformers model, by hub name or folder.
    embedding_model: str = DEFAULT_MODEL
    # Add an index for millions of chunks.
    approximate: bool = False
    fingerprint: str | None = None  # of the corpus; filled in at submission
    earlier: tuple[str, ...] = ()  # stores that may hold some of its chunks


class IndexTask(Task):
    tables = ("index",)
    can_be_sampled = False  # a shard is written into the store
    unit, item_unit = "shards", "documents"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.options = self.read_table("index", IndexOptions)
        (self.store,) = absolute([self.options.store], job.folder)
        # The input is the corpus, so `text_field` and `id_field` are about it too.
        self._reading = {
            key: value or getattr(job, key) for key, value in job.corpus_reading().items()
        }

    def prepare(self, shared: Path, note: Note) -> tuple[Job, Job | None]:
        StoreFolder(self.store).check_usable()  # now, rather than after hours in a queue
        corpus_id = fingerprint(self.job.input, **self._reading)
        job = self.job.with_table("index", fingerprint=corpus_id)
        limit_s = job.record_timeout_s or 0  # on a CPU, a shard may take hours
        return msgspec.structs.replace(job, slice_size=1, record_timeout_s=limit_s), None

    def records(self, note: Note) -> Iterator[Record]:
        from fr_hpc.store import build

        shards = build.shards_for(self.job.resources.workers, self._documents(note))
        for number, shard in enumerate(shards, 1):
            yield {"id": number, "documents": shard}

    def items_in(self, record: Record) -> int:
        return len(record["documents"])

    def default_in_flight(self) -> int:
        return 1

    def models(self) -> list[str]:
        return [self.options.embedding_model]

    def versions(self) -> dict[str, str | None]:
        return super().versions() | {"the chunking": str(READING)}

    def settings(self) -> dict[str, Any]:
        return {"index": {"store": self.store, "embedding_model": self.options.embedding_model}}

    async def start(self, servers: Mapping[str, Server]) -> Handler:
        from fr_hpc.store import build, embedding

        self._make_store()
        device = await asyncio.to_thread(place, self.job)
        embedder = embedding.Embedder(self.options.embedding_model, device)
        await asyncio.to_thread(embedder.load)

        async def embed(shard: Record, _: Row | None) -> Row:
            documents = shard["documents"]
            name = await asyncio.to_thread(
                build.write_segment,
                self.store,
                documents,
                embedder,
                self.on_items_done,
                self.options.earlier,
            )
            return {"segment": name, "documents": len(documents)}

        return embed

    def tally(self, row: Row, counts: Counter[str]) -> None:
        counts["documents"] += row.get("documents", 0)

    def finish(self, results: Path, failed: int) -> None:
        from fr_hpc.store import build

        if not failed:  # a store that lacks documents would turn them into "ungrounded"
            build.publish_segments(
                self.store,
                [orjson.loads(line)["segment"] for line in results.read_bytes().splitlines()],
                embedding_model=self.options.embedding_model,
                corpus=self.options.fingerprint,
                approximate=self.options.approximate,
            )

    def describe(self, summary: Summary) -> list[str]:
        if summary.failed:
            return [f"{self.store} is left as it was until every shard is done."]
        return [f"Documents embedded for {self.store}: {summary.counts.get('documents', 0):,}."]

    def count_documents(self, note: Note) -> int:
        """Read them all, so that a broken last line isn't found after hours of embedding."""
        return sum(1 for _ in self._documents(note))

    def build_here(self, progress: Callable[[int], None]) -> StoreInfo:
        """Build the store in this process. `progress` is told of each step's documents."""
        from fr_hpc.store import build

        self._make_store()
        return build.build_store(
            self.store,
            self._documents(lambda _: None),
            embedding_model=self.options.embedding_model,
            corpus=fingerprint(self.job.input, **self._reading),
            approximate=self.options.approximate,
            progress=progress,
        )

    def _make_store(self) -> None:
        """Its folder, open only to those who can read the corpus."""
        (folder := StoreFolder(self.store)).prepare()
        keep_within(folder.path, readers_of(self.sources(), folder.path))

    def _documents(self, note: Note) -> Iterator[Record]:
        return read_documents(self.job.input, note=note, **self._reading)


def _earlier_stores(job: Job, store: Path) -> list[str]:
    """The latest that a corpus of this name had, and those of the run to be reused."""
    built = store.parent.parent.glob(f"*/{glob.escape(store.name)}/manifests/*.json")
    paths = [str(file.parents[1]) for file in sorted(built, key=os.path.getmtime)[-1:]]
    for run in open_runs(job.reuse) if job.reuse else ():
        for table in run.job.tables.values():
            paths += absolute(
                table["stores"] if isinstance(table.get("stores"), list) else [], run.job.folder
            )
    return list(dict.fromkeys(paths))


def store_for(job: Job, corpus: Sequence[str], model: str, shared: Path) -> tuple[str, Job | None]:
    """Where this corpus's store belongs and, unless it is there, the job that builds it.

    The place follows from the contents, so a changed corpus never disturbs a run under way.
    """
    corpus_id = fingerprint(corpus, **job.corpus_reading())
    embedder = f"{model} {weights.version(model)}" if Path(model).exists() else model
    key = hashlib.sha256(f"{embedder}\n{READING}\n{corpus_id}".encode()).hexdigest()[:12]
    name = Path(corpus[0]).name.partition(".")[0]
    store = str(shared / "stores" / key / (name if name.strip("*?") == name != "" else "corpus"))
    if Path(store).exists() and not os.access(store, os.X_OK):  # from a colleague's private copy
        store = str(shared / "stores" / f"{key}-{os.getuid()}" / Path(store).name)
    with suppress(StoreError):
        if describe(store).corpus == corpus_id:
            with suppress(UsageError):  # a colleague's, made from a copy that they chose to share
                keep_within(Path(store), readers_of(files_in(corpus), Path(store)))
            return store, None
    resources = msgspec.structs.replace(job.resources, gpus=min(job.resources.gpus, 1))
    if resources.gpus and "cpu" in (table.get("device") for table in job.tables.values()):
        resources = msgspec.structs.replace(resources, gpus=0, cpus=resources.cpu_count)
    table = {"store": store, "embedding_model": model, "fingerprint": corpus_id}
    return store, Job(
        task="index",
        input=tuple(corpus),
        **job.corpus_reading(),
        tables={"index": table | {"earlier": _earlier_stores(job, Path(store))}},
        slice_size=1,
        record_timeout_s=0,
        stale_after_s=job.stale_after_s,
        site=job.site,
        resources=resources,
        folder=job.folder,
        where=job.where,
    )

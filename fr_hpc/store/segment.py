"""A segment: one immutable file with some documents, their chunks, vectors and keyword index."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fr_hpc.errors import InputError
from fr_hpc.store import bm25
from fr_hpc.store.arrays import Array, Vectors, read_arrays, write_arrays
from fr_hpc.store.chunks import cut
from fr_hpc.store.documents import Document, Hit
from fr_hpc.store.embedding import Embedder
from fr_hpc.text.blocks import Span
from fr_hpc.text.terms import terms
from fr_hpc.text.units import read_structure

_parse_json = json.JSONDecoder().raw_decode


class Entry(NamedTuple):
    """A document that is ready to be stored."""

    document: Document
    spans: list[Span]
    vectors: Vectors
    indexed_in: "tuple[Segment, int] | None" = None  # where its chunks' terms are counted already


def embed(
    documents: Sequence[Document], embedder: Embedder, known: Mapping[str, Vectors] = {}
) -> list[Entry]:
    """`known` has the vectors of some chunks, by what the model sees of them."""
    chunks = [cut(each.content, each.title or "", embedder) for each in documents]
    texts = [chunk.embedded for own in chunks for chunk in own]
    vectors = embedder.encode_chunks([text for text in texts if text not in known])
    if len(vectors) < len(texts):
        new = iter(vectors)
        vectors = np.array([known[text] if text in known else next(new) for text in texts])
    starts = _starts(map(len, chunks))
    return [
        Entry(document, [(chunk.start, chunk.end) for chunk in own], vectors[start:end])
        for document, own, start, end in zip(documents, chunks, starts, starts[1:], strict=False)
    ]


def _searched(document: Document, start: int, end: int) -> str:
    structure = read_structure(document.content)
    return f"{document.title or ''}\n{structure.above(start)}\n{structure.searched(start, end)}"


def label(document: Document) -> str:
    """All of a document but its content, as JSON."""
    try:
        return json.dumps([document.id, document.title, document.metadata])
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The metadata of document '{document.id}' must be JSON: {error}."
        ) from None


def hashes(words: Iterable[str]) -> Array:
    """Ids and terms are found by binary search among their hashes, so nothing has to be loaded."""
    return np.frombuffer(b"".join(map(_hash, words)), "<u8")


@lru_cache(maxsize=20_000)
def _hash(word: str) -> bytes:
    return hashlib.blake2b(_encode(word), digest_size=8).digest()


def _postings(entries: Sequence[Entry]) -> tuple[Array, Any]:
    """The terms' hashes in order, and the sparse matrix of terms by chunks."""
    from scipy.sparse import csr_array

    vocabulary, new = bm25.index(
        [] if entry.indexed_in else terms(_searched(entry.document, *span))
        for entry in entries
        for span in entry.spans
    )
    new = new.tocoo()
    parts = [(hashes(vocabulary)[new.row], new.col, new.data)]
    moved: dict[Segment, list[tuple[int, int]]] = {}
    for entry, start in zip(entries, _starts(len(e.spans) for e in entries).tolist(), strict=False):
        if entry.indexed_in and entry.spans:
            segment, position = entry.indexed_in
            moved.setdefault(segment, []).extend(enumerate(segment.rows(position), start))
    for segment, pairs in moved.items():
        here, there = np.array(pairs).T
        old = segment.postings[:, there].tocoo()
        parts.append((segment.term_hashes[old.row], here[old.col], old.data))
    hashed, chunks, weights = map(np.concatenate, zip(*parts, strict=True))
    term_hashes, rows = np.unique(hashed, return_inverse=True)
    return term_hashes, csr_array((weights, (rows, chunks)), (len(term_hashes), new.shape[1]))


def write_entries(path: Path, entries: Sequence[Entry], maker: str = "") -> None:
    """A later build with the same `maker` may take their chunks, vectors and terms."""
    labels = [label(entry.document).encode() for entry in entries]
    texts = [_encode(entry.document.content) for entry in entries]
    id_hashes = hashes(entry.document.id for entry in entries)
    by_hash = np.argsort(id_hashes)
    term_hashes, postings = _postings(entries)
    spans = [row for entry in entries for row in _with_byte_offsets(entry)]
    arrays = {
        "id_hashes": id_hashes[by_hash],
        "id_positions": by_hash.astype("<i8"),
        "labels": np.frombuffer(b"".join(labels), np.uint8),
        "label_starts": _starts(map(len, labels)),
        "texts": np.frombuffer(b"".join(texts), np.uint8),
        "text_starts": _starts(map(len, texts)),
        "chunk_starts": _starts(len(entry.spans) for entry in entries),
        "spans": np.array(spans, "<i8").reshape(-1, 4),
        "term_hashes": term_hashes,
        "posting_starts": postings.indptr.astype("<i4"),
        "posting_chunks": postings.indices.astype("<i4"),
        "posting_weights": postings.data.astype("<f4"),
        "maker": np.frombuffer(maker.encode(), np.uint8),
        "vectors": np.concatenate([entry.vectors for entry in entries], dtype="<f4"),
    }
    write_arrays(path, arrays)


class Segment:
    """Documents are numbered by `position` within a segment, and chunks by `row`."""

    def __init__(self, path: Path) -> None:
        self._arrays = read_arrays(path)
        self.vectors: Vectors = self._arrays["vectors"]
        self.term_hashes = self._arrays["term_hashes"]
        self.maker = bytes(self._arrays.get("maker", b"")).decode()
        self._spans = self._arrays["spans"]
        # Reading one item from a memoryview is several times quicker than from an array.
        self._chunk_starts = self._arrays["chunk_starts"].data
        self._labels = self._arrays["labels"].data
        self._label_starts = self._arrays["label_starts"].data
        self._texts = self._arrays["texts"].data
        self._text_starts = self._arrays["text_starts"].data
        self.documents = len(self._chunk_starts) - 1
        self.chunks = len(self.vectors)
        self.on_gpus: dict[str, Any] = {}  # copies of the vectors, by device

    @cached_property
    def postings(self) -> Any:
        """The BM25 weight of each term in each chunk, as a sparse matrix on the file's bytes."""
        from scipy.sparse import csr_array

        arrays = [self._arrays[f"posting_{name}"] for name in ("weights", "chunks", "starts")]
        # Filled afterwards, because the constructor copies arrays that are views of a larger one.
        matrix = csr_array((len(arrays[2]) - 1, self.chunks), dtype=np.float32)
        matrix.data, matrix.indices, matrix.indptr = arrays
        return matrix

    def find_terms(self, term_hashes: Array) -> Array:
        """Each term's row in `postings`, or -1."""
        return _find(self.term_hashes, term_hashes)

    def find_documents(self, id_hashes: Array) -> Array:
        """Each document's position, or -1."""
        found = _find(self._arrays["id_hashes"], id_hashes)
        return np.where(found < 0, -1, self._arrays["id_positions"][found])

    def rows(self, position: int) -> range:
        return range(self._chunk_starts[position], self._chunk_starts[position + 1])

    def document(self, position: int) -> Document:
        document_id, title, metadata = self._label(position)
        start, end = self._text_starts[position : position + 2]
        return Document(document_id, _decode(self._texts[start:end]), title, metadata)

    def entry(self, position: int) -> Entry:
        rows = self.rows(position)
        spans = self._spans[rows.start : rows.stop, :2].tolist()
        return Entry(self.document(position), spans, self.vectors[rows.start : rows.stop])

    def hit(self, row: int, score: float) -> Hit:
        position = bisect_right(self._chunk_starts, row) - 1
        document_id, title, metadata = self._label(position)
        start, end, start_byte, end_byte = self._spans[row].tolist()
        text_start = self._text_starts[position]
        content = _decode(self._texts[text_start + start_byte : text_start + end_byte])
        chunk_id = f"{document_id}:{row - self._chunk_starts[position]}"
        return Hit(chunk_id, document_id, content, score, start, end, title, metadata)

    def _label(self, position: int) -> Any:
        start, end = self._label_starts[position], self._label_starts[position + 1]
        return _parse_json(_decode(self._labels[start:end]))[0]


def _with_byte_offsets(entry: Entry) -> Iterable[tuple[int, int, int, int]]:
    """Byte offsets let a hit be read without decoding the whole of a long document."""
    text = entry.document.content
    previous_end = end_byte = 0
    for start, end in entry.spans:
        start_byte = end_byte + len(_encode(text[previous_end:start]))
        end_byte = start_byte + len(_encode(text[start:end]))
        previous_end = end
        yield start, end, start_byte, end_byte


def _starts(sizes: Iterable[int]) -> Array:
    return np.cumsum([0, *sizes], dtype="<i8")


def _find(ordered: Array, wanted: Array) -> Array:
    if not len(ordered):
        return np.full(len(wanted), -1)
    at = np.minimum(ordered.searchsorted(wanted), len(ordered) - 1)
    return np.where(ordered[at] == wanted, at, -1)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decode(content: memoryview) -> str:
    return str(content, "utf-8", "surrogatepass")

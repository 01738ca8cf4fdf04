"""A database that is not ours: it has only `name` and `query`, and its hits have fixed scores."""

from types import SimpleNamespace


class ForeignStore:
    def __init__(self, *chunks, name="theirs"):
        """Each chunk is (document id, content, score)."""
        self.name = name
        self.chunks = sorted(chunks, key=lambda chunk: -chunk[2])
        self.queries = []

    def query(self, text, *, search_type, return_type, k, score_threshold):
        assert return_type == "chunks"
        self.queries.append({"text": text, "search_type": search_type, "k": k})
        return [
            SimpleNamespace(id=f"{name}:{n}", document_id=name, content=content, score=score)
            for n, (name, content, score) in enumerate(self.chunks[:k])
            if score >= score_threshold
        ]

import json
from pathlib import Path

from fr_hpc.tasks.factcheck import sharing
from tests.support import call, write_jsonl


def test_each_variant_is_read_as_often_whatever_the_size_of_the_sweep(queue, monkeypatch):
    reads, read = [], sharing.read_options
    monkeypatch.setattr(sharing, "read_options", lambda job: reads.append(job) or read(job))
    write_jsonl(Path("in.jsonl"), [{"text": "It is red.", "contexts": ["It is red."]}])

    def reads_a_variant(count):
        reads.clear()
        sweep = f"sweep.factcheck.top_k={json.dumps(list(range(1, count + 1)))}"
        call("submit", "--input=in.jsonl", "--scheduler=local", "--dry-run", "--set", sweep)
        return len(reads) / count

    assert reads_a_variant(2) == reads_a_variant(6)

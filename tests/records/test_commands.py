"""What the flags and keys for reading do to a run's input."""

from tests.support import frhpc, read_jsonl


def test_the_encoding_holds_for_the_input_and_the_corpus(tmp_path):
    text = "It is in Plzeň."
    for name in ("answers.csv", "docs.csv"):
        (tmp_path / name).write_text(f"text\n{text}\n", "cp1250")
    files = "--input answers.csv --corpus docs.csv --run run --scheduler local --dry-run"
    frhpc("submit", *files.split(), "--encoding", "cp1250", cwd=tmp_path)
    assert read_jsonl(tmp_path / "run/input.jsonl") == [{"id": 1, "text": text}]
    [shard] = read_jsonl(next(tmp_path.glob("run/*/input.jsonl")))
    assert shard["documents"] == [{"id": "1", "text": text}]

"""What the flags and keys for reading do to a run's input."""

from tests.servers.launching import table, write_job
from tests.support import call, read_jsonl, write_jsonl


def test_the_flags_for_reading_reach_the_input_and_the_corpus(tmp_path):
    text = "It is in Plzeň."
    for name, column in (("answers.csv", "text"), ("docs.csv", "words")):
        (tmp_path / name).write_text(f"{column}\n{text}\n", "cp1250")
    (tmp_path / "bad.json").write_text("{")
    files = "--input answers.csv --corpus docs.csv --run run --scheduler local --dry-run"
    files += " --corpus-text-field words --corpus bad.json --leave-out bad.json"
    call("submit", *files.split(), "--encoding", "cp1250", cwd=tmp_path)
    assert read_jsonl(tmp_path / "run/input.jsonl") == [{"id": 1, "text": text}]
    [shard] = read_jsonl(next(tmp_path.glob("run/*/input.jsonl")))
    assert shard["documents"] == [{"id": "1", "text": text}]


def test_a_failed_request_is_an_error_row_with_its_cause(tmp_path):
    body = {"choices": [{"text": "It is red.", "finish_reason": "length"}]}
    rows = [
        {"custom_id": "a", "response": {"status_code": 200, "body": body}},
        {"custom_id": "b", "response": None, "error": {"message": "It expired."}},
    ]
    write_jsonl(tmp_path / "a.jsonl", [row | {"rag": {"hits": ["It is red."]}} for row in rows])
    job = write_job(tmp_path, input="a.jsonl", factcheck={"judge": "llm"}, servers={"llm": table()})
    submit = ["submit", job, "--scheduler", "local", "--run", tmp_path / "run", "--wait"]
    assert "--contexts-field rag.hits" in call(*submit, expect=2).stderr
    shown = call(*submit, "--contexts-field", "rag.hits", expect=1).stdout
    checked, failed = read_jsonl(tmp_path / "run/results.jsonl")
    assert checked["claims"][0]["grounded"]
    assert (failed["status"], failed["id"]) == ("error", "b")
    assert "It expired." in failed["error"]
    assert "cut off" in shown
    assert "Empty" not in shown

"""A request that kills its server."""

import asyncio

from fr_hpc.errors import FatalRequestError, ServerError
from fr_hpc.servers import Server
from fr_hpc.servers.deaths import Deaths
from tests.servers.launching import say, standin, table, write_job
from tests.support import call, read_jsonl, write_jsonl


def ask_all(server, texts):
    return asyncio.gather(*(server.chat(say(text)) for text in texts), return_exceptions=True)


async def test_only_the_killers_fail_and_their_restarts_are_not_counted():
    texts = [f"FAULT-EXIT {n}" if n in (70, 75) else str(n) for n in range(150)]
    async with Server(standin("--delay-s", 0.01, concurrency=32, max_restarts=1)) as server:
        outcomes = await ask_all(server, texts)
        assert 4 <= server.restarts <= 8
    failed = {n: type(outcome) for n, outcome in enumerate(outcomes) if outcome != texts[n]}
    assert failed == {70: FatalRequestError, 75: FatalRequestError}


async def test_a_server_that_dies_after_so_many_requests_frames_no_one():
    async with Server(standin("--fault", "exit", "--after", 3, max_restarts=1)) as server:
        outcomes = await ask_all(server, map(str, range(40)))
    assert {type(outcome) for outcome in outcomes} - {str} == {ServerError}


def test_where_every_request_kills_it_the_fault_is_the_servers():
    deaths = Deaths()
    for request in "abc":
        for _ in range(2):
            deaths.mended.append("llm")
            deaths.suspect(request, since=len(deaths.mended) - 1)
        deaths.settle(request, is_killer=True)
    assert deaths.unexplained("llm") == 4


def test_a_suspect_explains_deaths_until_it_is_cleared():
    deaths = Deaths()
    for since, record in enumerate(["killer", "killer", "innocent"]):
        assert not deaths.suspect(record, since)
        deaths.mended.append("llm")
        assert deaths.suspect(record, since)
    assert deaths.unexplained("llm") == 0
    deaths.settle("innocent", is_killer=False)
    deaths.settle("killer", is_killer=True)
    assert deaths.unexplained("llm") == 1


def test_a_task_that_catches_every_error_makes_no_row_of_a_servers_death(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import asyncio\n"
        "def run(record, servers):\n"
        "    try:\n"
        "        asking = servers['llm'].chat([{'role': 'user', 'content': record['text']}])\n"
        "        return {'said': asyncio.run(asking)}\n"
        "    except Exception:\n"
        "        return {'said': 'nothing'}\n"
    )
    records = [{"id": n, "text": "FAULT-EXIT" if n == 9 else "hi"} for n in range(24)]
    write_jsonl(tmp_path / "in.jsonl", records)
    servers = {"llm": table("--delay-s", 0.02, max_restarts=1)}
    keys = {"task": "mine:run", "in_flight": 8, "processes": 2, "servers": servers}
    job = write_job(tmp_path, input="in.jsonl", **keys)
    call("submit", job, "--scheduler", "local", "--run", tmp_path / "run", "--wait", expect=1)
    rows = read_jsonl(tmp_path / "run/results.jsonl")
    assert "killed its server twice" in rows.pop(9)["error"]
    assert {row["said"] for row in rows} == {"hi"}
    assert len(list(tmp_path.glob("run/rounds/*.json"))) == 1


def test_records_beside_a_killer_with_its_own_client_are_never_blamed(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import json, urllib.request\n"
        "def run(record, servers):\n"
        "    body = json.dumps({'messages': [{'content': record['text']}]}).encode()\n"
        "    url = servers['llm'].url + '/v1/chat/completions'\n"
        "    return json.load(urllib.request.urlopen(url, body))['usage']\n"
    )
    records = [{"id": n, "text": "FAULT-EXIT" if n == 9 else "hi"} for n in range(40)]
    write_jsonl(tmp_path / "in.jsonl", records)
    servers = {"llm": table("--delay-s", 0.02)}
    job = write_job(tmp_path, input="in.jsonl", task="mine:run", in_flight=16, servers=servers)
    call("submit", job, "--scheduler", "local", "--run", tmp_path / "run", "--wait", expect=1)
    rows = read_jsonl(tmp_path / "run/results.jsonl")
    assert (len(rows), [row["id"] for row in rows if row["status"] != "ok"]) == (40, [9])


def test_a_record_that_kills_its_server_is_the_runs_one_error_row(tmp_path):
    texts = [f"Tower {n} is tall." if n != 120 else "It is FAULT-EXIT." for n in range(200)]
    records = [{"id": n, "text": text, "contexts": [text]} for n, text in enumerate(texts)]
    write_jsonl(tmp_path / "in.jsonl", records)
    factcheck = {"claims": "llm", "judge": "llm", "search_type": "keyword"}
    job = write_job(tmp_path, input="in.jsonl", factcheck=factcheck, servers={"llm": table()})
    call("submit", job, "--scheduler", "local", "--run", tmp_path / "run", "--wait", expect=1)
    rows = read_jsonl(tmp_path / "run/results.jsonl")
    assert (len(rows), [row["id"] for row in rows if row["status"] != "ok"]) == (200, [120])
    assert "killed its server twice" in rows[120]["error"]

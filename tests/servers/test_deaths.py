"""A request that kills its server."""

import asyncio

from fr_hpc.errors import FatalRequestError, ServerError
from fr_hpc.servers import Server, Servers
from fr_hpc.servers.deaths import Deaths
from tests.servers.launching import say, standin, table, write_job
from tests.support import frhpc, read_jsonl, write_jsonl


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
        for answers in (1, 2):
            deaths.note(0, answers, {request})
        assert deaths.is_killer(request)
        deaths.settle(request, guilty=True)
    assert deaths.unexplained(0) == 4


def test_a_record_with_its_own_client_explains_deaths_only_if_guilty():
    servers = Servers({"llm": standin()})
    deaths = servers["llm"]._deaths
    for count, record in [(1, "killer"), (2, "killer"), (1, "innocent")]:
        deaths.note(0, 0, set())
        assert servers.suspect(record) == count
    assert deaths.unexplained(0) == 0
    servers.settle("innocent", guilty=False)
    servers.settle("killer", guilty=True)
    assert deaths.unexplained(0) == 1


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
    frhpc("submit", job, "--scheduler", "local", "--run", tmp_path / "run", "--wait", expect=1)
    rows = read_jsonl(tmp_path / "run/results.jsonl")
    assert (len(rows), [row["id"] for row in rows if row["status"] != "ok"]) == (40, [9])


def test_a_record_that_kills_its_server_is_the_runs_one_error_row(tmp_path):
    texts = [f"Tower {n} is tall." if n != 120 else "It is FAULT-EXIT." for n in range(200)]
    records = [{"id": n, "text": text, "contexts": [text]} for n, text in enumerate(texts)]
    write_jsonl(tmp_path / "in.jsonl", records)
    factcheck = {"claims": "llm", "judge": "llm", "search_type": "keyword"}
    job = write_job(tmp_path, input="in.jsonl", factcheck=factcheck, servers={"llm": table()})
    frhpc("submit", job, "--scheduler", "local", "--run", tmp_path / "run", "--wait", expect=1)
    rows = read_jsonl(tmp_path / "run/results.jsonl")
    assert (len(rows), [row["id"] for row in rows if row["status"] != "ok"]) == (200, [120])
    assert "killed Server 'llm'" in rows[120]["error"]

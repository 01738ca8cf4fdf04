import asyncio
import os
import signal
import socket

import pytest

from fr_hpc.errors import RequestError, ServerError
from fr_hpc.servers import Server, Servers, ServerSpec, instance
from fr_hpc.servers.keepers import Keepers
from tests.servers.launching import (
    environment,
    say,
    standin,
    starts,
    survivors,
    table,
    write_answers,
    write_job,
)
from tests.support import call, read_jsonl, wait_until

TEXTS = [str(number) for number in range(20)]


def ask_all(server):
    return asyncio.gather(*(server.chat(say(text)) for text in TEXTS), return_exceptions=True)


@pytest.mark.parametrize("fault", ["exit", "freeze", "500", "garbage"])
async def test_a_failed_server_is_restarted_and_asked_again(tmp_path, fault):
    """Frozen, it still answers /health with 200; dead, it has exited with status 0."""
    flags = ["--fault", fault, "--after", 5, "--once", tmp_path / "once"]
    spec = standin(*flags, "--starts", tmp_path / "starts", stall_timeout_s=2)
    async with Server(spec) as server:
        assert await ask_all(server) == TEXTS
        assert server.timings().restarts == 1
        assert survivors(tmp_path) == starts(tmp_path)[1]["pids"]


@pytest.mark.parametrize("fault", ["exit", "500"])
async def test_a_server_that_keeps_failing_fails_every_caller_and_blames_none(tmp_path, fault):
    spec = standin("--fault", fault, "--starts", tmp_path / "starts", max_restarts=1)
    async with Server(spec) as server:
        errors = await ask_all(server)
        assert {type(error) for error in errors} == {ServerError}
        assert "max_restarts" in str(errors[0])
        assert (len(starts(tmp_path)), survivors(tmp_path)) == (2, [])


async def test_one_request_that_hangs_costs_no_restart():
    async with Server(standin(stall_timeout_s=1)) as server:
        with pytest.raises(RequestError, match="no reply"):
            await server.chat(say("FAULT-HANG"))
        assert server.timings().restarts == 0


async def test_a_url_that_goes_away_is_no_records_fault(monkeypatch):
    monkeypatch.setattr(instance, "_ABSENT_URL_S", 0)
    async with Server(standin("--fault", "exit", "--after", 3, max_restarts=0)) as behind:
        async with Server(ServerSpec(url=behind.url)) as server:
            outcomes = await ask_all(server)
        assert {type(each) for each in outcomes} - {str} == {ServerError}


async def test_a_dead_server_that_nobody_calls_is_found_and_restarted(tmp_path):
    async with Keepers({"llm": standin("--starts", tmp_path / "starts")}, None) as keepers:
        os.kill(starts(tmp_path)[0]["pids"][0], signal.SIGKILL)
        wait_until(lambda: not survivors(tmp_path))
        await keepers.until_well()
        state = keepers["llm"].state
    assert state.restarts == 1
    assert state.addresses[0].url.endswith(f":{starts(tmp_path)[1]['port']}")


async def test_a_death_at_start_up_is_reported_with_the_log_and_stops_the_others(tmp_path):
    slow = standin("--load-s", 600, "--starts", tmp_path / "starts")
    servers = Servers({"slow": slow, "llm": standin("--fault", "exit-at-start")}, tmp_path / "w")
    with pytest.raises(ServerError, match=r"(?s)'llm'.*w-llm.log.*CUDA out of memory.*status 1"):
        await servers.__aenter__()
    assert survivors(tmp_path) == []


async def test_a_start_that_takes_too_long_names_the_setting():
    with pytest.raises(ServerError, match="start_timeout_s"):
        await Server(standin("--load-s", 600, start_timeout_s=0.2)).__aenter__()


async def test_a_missing_program_is_named():
    with pytest.raises(ServerError, match="no executable 'no-such-server'"):
        await Server(ServerSpec(kind="command", command=["no-such-server", "{port}"])).__aenter__()


async def test_a_port_taken_while_it_loads_is_never_called(tmp_path):
    env = environment(tmp_path, "vllm", "--load-until", tmp_path / "loaded")
    server = Server(ServerSpec(kind="vllm", model="a/b", env=env))
    starting = asyncio.create_task(server.__aenter__())
    (first,) = await asyncio.to_thread(wait_until, lambda: starts(tmp_path))
    with socket.create_server(("127.0.0.1", first["port"])) as stranger:
        (tmp_path / "loaded").touch()
        await starting
        try:
            assert await server.chat(say("hi")) == "hi"
            assert not server.url.endswith(f":{first['port']}")
        finally:
            await server.__aexit__()
        with stranger.accept()[0] as knock:
            assert knock.recv(100) == b""


async def test_a_port_that_is_busy_from_the_start_is_replaced(monkeypatch):
    with socket.socket() as stranger:
        stranger.bind(("127.0.0.1", 0))
        ports = iter([stranger.getsockname()[1], instance.free_port()])
        monkeypatch.setattr(instance, "free_port", lambda: next(ports))
        async with Server(standin()) as server:
            assert await server.chat(say("hi")) == "hi"


def test_a_task_with_its_own_client_loses_no_record_to_a_dying_server(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import json, urllib.request\n"
        "def run(record, servers):\n"
        "    body = json.dumps({'messages': [{'content': 'hi'}]}).encode()\n"
        "    url = servers['llm'].url + '/v1/chat/completions'\n"
        "    return json.load(urllib.request.urlopen(url, body))['usage']\n"
    )
    dying = table("--fault", "exit", "--after", 10, "--once", tmp_path / "once")
    job = write_job(
        tmp_path,
        input=write_answers(tmp_path, 60),
        task="mine:run",
        in_flight=8,
        servers={"llm": dying},
    )
    call("submit", job, "--scheduler", "local", "--run", tmp_path / "run", "--wait")
    assert [row["status"] for row in read_jsonl(tmp_path / "run/results.jsonl")] == ["ok"] * 60

import asyncio
import json
import os
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from fr_hpc.errors import CutOffError, ProviderError, RequestError, ServerError
from fr_hpc.models.client import Fault
from fr_hpc.models.client.connection import Connection
from fr_hpc.models.providers.spec import ProviderSpec
from fr_hpc.servers import Server, Servers, ServerSpec, instance
from fr_hpc.servers.process import free_port
from tests.servers.launching import environment, say, standin, stats
from tests.support import wait_until

QUESTION = {"type": "choice", "instructions": "?", "criteria": {"x": None, "y": None}}


@pytest.fixture(scope="module")
def server():
    with Server(standin("--as", "vllm", "--delay-s", 0.01, concurrency=4)) as running:
        yield running


async def test_calls_work_from_any_threads_loop(server):
    with ThreadPoolExecutor(4) as threads:
        replies = threads.map(lambda text: asyncio.run(server.chat(say(text))), "abcdefgh")
    assert "".join(replies) == "abcdefgh"
    asked = say('Evidence: "Cats purr."\nClaim: "Cats purr."\nDoes it follow?')
    assert await server.choose(asked, ["Yes", "No"]) == pytest.approx({"Yes": 0.95, "No": 0.05})


async def test_concurrency_caps_the_requests_in_flight(server):
    await asyncio.gather(*(server.chat(say("hi")) for _ in range(40)))
    assert 1 < stats(server.url)["peak"] <= 4


async def test_any_number_of_questions_is_answered(server):
    questions = {f"q{n}": QUESTION for n in range(150)}
    assert list(await server.decide("state", questions)) == list(questions)
    assert await server.decide("state", {}) == {}


async def test_the_first_tokens_logprobs_come_from_a_raw_or_a_chat_prompt(server):
    assert await server.first_token("Is it so?") == {"Yes": -0.1, "No": -2.4}
    assert stats(server.url)["last"]["prompt"] == "Is it so?"
    assert (await server.first_token(say("Does it?"), seed=1)).keys() == {"Yes", "No"}


async def test_a_server_whose_answers_depend_on_their_neighbours_is_asked_one_at_a_time():
    questions = {f"q{n}": QUESTION | {"criteria": {f"x{n}": None, "y": None}} for n in range(9)}
    async with Server(standin("--swayed")) as swayed:
        answers = await swayed.decide("state", questions)
    assert [answer["choice"] for answer in answers.values()] == [f"x{n}" for n in range(9)]


async def test_a_cut_off_reply_is_never_an_answer(server):
    with pytest.raises(CutOffError):
        await server.chat(say("a long reply"), max_tokens=1)
    reply = await server.reply(say("a long reply"), max_tokens=1, seed=7, temperature=0.5)
    assert (reply.text, reply.cut_off) == ("a lo", True)
    assert {"seed": 7, "temperature": 0.5}.items() <= stats(server.url)["last"].items()


@pytest.mark.parametrize("fault", ["400", "403", "500", "503", "GARBAGE"])
async def test_a_request_that_a_well_server_keeps_refusing_is_the_requests_fault(server, fault):
    bad, good = await asyncio.gather(
        server.chat(say(f"FAULT-{fault}")), server.chat(say("hi")), return_exceptions=True
    )
    assert isinstance(bad, RequestError)
    assert (good, server.timings().restarts) == ("hi", 0)


async def test_text_that_is_not_unicode_is_the_requests_fault(server):
    with pytest.raises(RequestError):
        await server.chat(say("\ud800"))


async def test_a_running_server_is_found_out_and_left_running(server):
    async with Server(ServerSpec(url=f"{server.url}/v1/")) as found:
        assert (found.url, found.model) == (server.url, "stand-in")
        await found.chat(say("hi"))
    assert stats(server.url)["last"]["chat_template_kwargs"] == {"enable_thinking": False}


async def test_a_wrong_model_is_no_records_fault(server):
    async with Server(ServerSpec(url=server.url, model="other")) as found:
        with pytest.raises(ServerError, match="`other` does not exist"):
            await found.chat(say("hi"))


async def test_a_url_that_nobody_answers_is_reported(monkeypatch):
    monkeypatch.setattr(instance, "_ABSENT_URL_S", 0)
    with pytest.raises(ServerError, match="doesn't answer"):
        await Server(ServerSpec(url=f"http://127.0.0.1:{free_port()}")).__aenter__()


@pytest.mark.parametrize("reply", ["HTTP/1.0 404 Not Found\r\n\r\nCannot POST {}", "no HTTP\r\n"])
async def test_no_error_shows_the_path_of_a_url(reply):
    async def answer(reader, writer):
        path = (await reader.read(10_000)).split()[1].decode()
        writer.write(reply.format(path).encode())
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as gateway:
        url = f"http://127.0.0.1:{gateway.sockets[0].getsockname()[1]}/s3cret"
        connection = Connection(url, None)
        with pytest.raises(Fault) as of_server:
            await connection.request("/v1/chat/completions")
        await connection.close()
        with pytest.raises(ProviderError) as of_provider:
            await ProviderSpec("openai", "m", f"{url}/v1", retries=0).connect().complete("a", "b")
    assert "/.../v1/chat/completions" in str(of_server.value)
    assert "s3cret" not in f"{of_server.value} {of_provider.value}"


async def test_a_running_servers_key_comes_from_the_named_variable(tmp_path, monkeypatch):
    async with Server(ServerSpec(kind="kev", model="a/b", env=environment(tmp_path, "kev"))) as kev:
        spec = ServerSpec(url=kev.url, key_env="MY_KEY")
        with pytest.raises(ServerError, match="MY_KEY, which is not set"):
            await Server(spec).__aenter__()
        monkeypatch.setenv("MY_KEY", "wrong")
        async with Server(spec) as found:
            with pytest.raises(ServerError, match="key_env"):
                await found.decide("state", {"q": QUESTION})
        monkeypatch.setenv("MY_KEY", kev.key)
        async with Server(spec) as found:
            assert (await found.api(), found.model) == ("systemone", "kev-latest")


async def test_the_api_of_a_command_is_found_out():
    specs = {api: standin("--only", api) for api in ("chat", "systemone")}
    async with Servers(specs) as servers:
        assert [await server.api() for server in servers.values()] == list(specs)
        with pytest.raises(ServerError, match="/v1/chat/completions"):
            await servers["systemone"].chat(say("hi"))


@pytest.mark.parametrize("queue", ["--max-queue", "--backlog"])
async def test_a_full_queue_only_delays(queue):
    async with Server(standin(queue, 2, "--delay-s", 0.01, max_restarts=0)) as server:
        replies = await asyncio.gather(*(server.chat(say(str(n))) for n in range(80)))
    assert replies == [str(n) for n in range(80)]


async def test_a_proxy_catches_no_local_call(monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "kept")
    async with Server(standin()) as server:
        assert await server.chat(say("hi")) == "hi"
        with urllib.request.build_opener().open(f"{server.url}/stats") as own_client:
            assert json.load(own_client)["requests"] == 1
    assert os.environ["no_proxy"].startswith("kept,")


async def test_the_least_busy_replica_takes_the_next_request():
    async with Server(standin(replicas=2)) as server:
        stuck_at = server.url
        stuck = asyncio.create_task(server.chat(say("FAULT-HANG")))
        while server.url == stuck_at:
            await asyncio.sleep(0.01)
        for _ in range(5):
            await server.chat(say("hi"))
        assert (stats(stuck_at)["requests"], stats(server.url)["requests"]) == (0, 5)
        stuck.cancel()


async def test_a_call_outside_the_servers_life_is_an_error():
    server = Server(standin())
    with pytest.raises(ServerError, match="never started"):
        await server.chat(say("hi"))
    async with server:
        under_way = asyncio.create_task(server.chat(say("FAULT-HANG")))
        await server.chat(say("hi"))
    with pytest.raises(ServerError, match="stopped"):
        await under_way


def test_another_threads_call_ends_when_a_plain_with_block_does():
    with ThreadPoolExecutor(1) as threads:
        with Server(standin()) as server:
            under_way = threads.submit(asyncio.run, server.chat(say("FAULT-HANG")))
            wait_until(lambda: stats(server.url)["last"])
        with pytest.raises(ServerError, match="stopped"):
            under_way.result()

"""The real Ollama, with a model so small that it proves protocols and not accuracy."""

import json
import shutil

import psutil
import pytest

from fr_hpc.errors import RequestError, UntrustedError
from fr_hpc.models import weights
from fr_hpc.models.client.connection import Connection
from fr_hpc.servers import Server, ServerSpec
from fr_hpc.servers.guardian import living
from fr_hpc.servers.keepers import Keepers
from tests.servers.launching import SMOL, assert_judged_by_a_model, say, write_answers, write_job
from tests.support import call, read_jsonl, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("ollama"), reason="needs `ollama` on PATH")
TABLE = {"kind": "ollama", "model": SMOL, "gpus": [], "variables": {"OMP_NUM_THREADS": 1}}


@pytest.fixture(scope="module")
def ollama():
    weights.stage(SMOL)
    with Server(ServerSpec(**TABLE, context_tokens=512, concurrency=1, max_restarts=0)) as server:
        yield server


async def test_a_schema_is_followed(ollama):
    colour = {"enum": ["red", "blue"]}
    schema = {"type": "object", "properties": {"colour": colour}, "required": ["colour"]}
    reply = await ollama.chat(say("Name a colour, in JSON."), schema=schema, max_tokens=24)
    assert json.loads(reply)["colour"] in colour["enum"]


async def test_a_raw_prompt_gets_no_chat_template(ollama):
    logprobs = await ollama.first_token("One, two, three,")
    assert max(logprobs, key=logprobs.get) == " four"


async def test_a_long_prompt_is_refused_and_never_cut_even_behind_a_url(ollama):
    async with Server(ServerSpec(url=ollama.url)) as by_url:
        for server in (ollama, by_url):
            with pytest.raises(RequestError, match="context length"):
                await server.chat(say("Fact 1 is true. " * 300), options={"num_thread": 1})


async def test_another_model_under_the_same_name_is_noticed(ollama):
    neighbour = Connection(ollama.url, None)
    await neighbour.request("/api/copy", {"source": ollama.model, "destination": "judge"})
    async with Keepers({"llm": ServerSpec(url=ollama.url, model="judge")}, None) as keepers:
        await keepers.require_same_models()
        other = {"model": "judge", "from": ollama.model, "system": "Say yes.", "stream": False}
        await neighbour.request("/api/create", other)
        await neighbour.close()
        with pytest.raises(UntrustedError, match="replaced"):
            await keepers.require_same_models()


def test_its_runner_does_not_outlive_a_killed_parent(ollama):
    """The last test to use the shared server, which it ends."""
    port = int(ollama.url.rpartition(":")[2])
    (parent,) = (
        process
        for process in psutil.Process().children(recursive=True)
        if any(c.laddr.port == port and c.status == "LISTEN" for c in process.net_connections())
    )
    runners = parent.children()
    assert runners
    parent.kill()
    wait_until(lambda: not living(runners))


def test_a_fact_check_run_goes_through_it(tmp_path):
    weights.stage(SMOL)
    job = write_job(
        tmp_path,
        input=write_answers(tmp_path, 2),
        # So small a model can't judge.
        factcheck={"judge": "llm", "search_type": "keyword", "known_pairs": False},
        servers={"llm": TABLE | {"context_tokens": 1024, "concurrency": 1}},
    )
    call("submit", job, "--scheduler", "local", "--run", tmp_path / "run", "--wait")
    for row in read_jsonl(tmp_path / "run/results.jsonl"):
        assert_judged_by_a_model(row)
    timings = json.loads((tmp_path / "run/timings.json").read_text())
    assert (
        timings["servers"]["llm"]["generated_tokens"] == timings["servers"]["llm"]["requests"] > 0
    )

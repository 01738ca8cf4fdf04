"""The real vLLM on a CPU, from Python and in jobs on real Slurm. `make test-vllm` runs this."""

import json
import os
import time
from pathlib import Path

import psutil
import pytest

from fr_hpc.errors import RequestError, ServerError
from fr_hpc.models import weights
from fr_hpc.servers import Server, ServerSpec
from fr_hpc.servers.guardian import living
from tests.servers.launching import SMOL, assert_judged_by_a_model, say, write_answers, write_job
from tests.support import frhpc, read_jsonl, wait_until

PREFIX = os.environ.get("FRHPC_TEST_VLLM")
pytestmark = [
    pytest.mark.vllm,
    pytest.mark.timeout(1500),
    pytest.mark.skipif(not PREFIX, reason="needs FRHPC_TEST_VLLM: run `make test-vllm`"),
]
CLASSES = {"Qwen3ForCausalLM": "vllm.model_executor.models.llama:LlamaForCausalLM"}
ARGS = [
    *("--enforce-eager", "--dtype", "float32"),
    # vLLM offers /v1/systemone for a few architectures only, so this model poses as one of them.
    *("--hf-overrides", json.dumps({"architectures": list(CLASSES)})),
    *("--model-class-overrides", json.dumps(CLASSES)),
]
VARIABLES = {
    "VLLM_CPU_KVCACHE_SPACE": 1,
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": 1,
    "TORCHDYNAMO_DISABLE": 1,
    "PYTHONDONTWRITEBYTECODE": "",
}


def vllm_table(**settings):
    weights.stage(SMOL)
    table = {"kind": "vllm", "model": SMOL, "env": str(Path(PREFIX).absolute())}
    return table | {"context_tokens": 2048, "args": ARGS, "variables": VARIABLES} | settings


async def test_schemas_long_prompts_and_a_frozen_engine():
    async with Server(ServerSpec(**vllm_table(stall_timeout_s=45, max_restarts=0))) as server:
        schema = {"enum": ["red", "blue"]}
        assert json.loads(await server.chat(say("A colour?"), schema=schema)) in schema["enum"]
        with pytest.raises(RequestError, match="maximum context length"):
            await server.chat(say("Fact 1 is true. " * 900))

        (guardian,) = (
            each for each in psutil.Process().children() if "guardian" in str(each.cmdline())
        )
        tree = guardian.children(recursive=True)
        (engine,) = (process for process in tree if "EngineCor" in process.name())
        engine.suspend()
        with pytest.raises(ServerError, match="answered nothing"):
            await server.chat(say("Hello"))
        assert living(tree) == set()


@pytest.mark.parametrize("api", ["chat", "systemone"])
def test_a_fact_check_run_goes_through_it(tmp_path, slurm, api):
    job = write_job(
        tmp_path,
        input=write_answers(tmp_path, 3),
        factcheck={"judge": "llm", "search_type": "keyword", "known_pairs": False},
        servers={"llm": vllm_table(api=api)},
    )
    frhpc("submit", job, "--scheduler", "slurm", "--run", tmp_path / "run")
    seen = set()  # the worker, the guardian and all of vLLM run in the job file's folder

    def has_ended():
        processes = psutil.process_iter(["cwd"])
        seen.update(each for each in processes if each.info["cwd"] == str(tmp_path))
        time.sleep(1)
        return not slurm.jobs()

    wait_until(has_ended, 1200)
    for row in read_jsonl(tmp_path / "run/results.jsonl"):
        assert_judged_by_a_model(row)
    route = {"chat": "/v1/chat/completions", "systemone": "/v1/systemone"}[api]
    (log,) = (tmp_path / "run/logs").glob("*-llm.log")
    assert f'"POST {route} HTTP/1.1" 200' in log.read_text()
    assert len(seen) > 3
    assert living(seen) == set()

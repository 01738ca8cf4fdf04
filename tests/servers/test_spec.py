import subprocess
import sys

import msgspec
import pytest

from fr_hpc.errors import SettingsError
from fr_hpc.servers.spec import ServerSpec, check_placement
from fr_hpc.settings import parse

VLLM = {"kind": "vllm", "model": "a/b"}


def spec(**table):
    return parse(ServerSpec, table, "job.toml")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({}, "needs `kind`"),
        ({"kind": "vllm"}, "needs `model`"),
        ({"kind": "sglang"}, "Choose from"),
        ({**VLLM, "gpu": [0]}, "Did you mean 'gpus'"),
        ({"kind": "command", "command": ["serve"]}, "{port}"),
        ({"url": "localhost:8000"}, "should look like"),
        ({"url": "http://127.0.0.1:1", "gpus": [0]}, "that frhpc starts"),
        ({**VLLM, "gpus": [0, 0]}, "different positions"),
        ({**VLLM, "gpus": [-1]}, "different positions"),
        ({**VLLM, "gpus": [0, 1, 2], "replicas": 2}, "equally"),
        ({"kind": "kev", "model": "a/b", "gpus": [0, 1]}, "replicas = 2"),
        ({**VLLM, "concurrency": 0}, "above 0"),
        ({**VLLM, "gpu_memory": 40}, "share of the card"),
        ({**VLLM, "args": ["--host=0.0.0.0"]}, "loopback"),
        ({**VLLM, "args": ["--gpu_memory_utilization", 0.5]}, "`gpu_memory`"),
        ({**VLLM, "variables": {"CUDA_VISIBLE_DEVICES": "3"}}, "Set `gpus`"),
    ],
)
def test_a_bad_table_is_refused_with_its_fix(table, words):
    with pytest.raises(SettingsError) as refusal:
        spec(**table)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    "table",
    [
        {**VLLM, "args": ["--api-key", "hunter2"]},
        {"kind": "command", "command": ["serve", "{port}", "--api-key=hunter2"]},
        {"url": "http://me:hunter2@127.0.0.1:1"},
        {"url": "http://127.0.0.1:1?key=hunter2"},
        {"url": "http://127.0.0.1:1", "key_env": "sk-hunter2"},
    ],
)
def test_a_literal_secret_is_refused_and_not_repeated(table):
    with pytest.raises(SettingsError) as refusal:
        spec(**table)
    assert "hunter2" not in str(refusal.value)


def test_paths_are_relative_to_the_job_file_and_survive_saving(tmp_path):
    (tmp_path / "weights").mkdir()
    made = spec(kind="kev", model="weights", env="../kev").relative_to(tmp_path)
    assert (made.model, made.env) == (str(tmp_path / "weights"), str(tmp_path.parent / "kev"))
    assert msgspec.json.decode(msgspec.json.encode(made), type=ServerSpec) == made
    assert spec(**VLLM).relative_to(tmp_path).model == "a/b"


def test_identity_ignores_where_and_how_fast():
    assert spec(**VLLM).identity() == spec(**VLLM, gpus=[3], concurrency=2, env="x").identity()
    assert spec(**VLLM).identity() != spec(kind="vllm", model="a/c").identity()
    small, large = (spec(kind="command", command=["serve", m, "{port}"]) for m in ("s", "l"))
    assert small.identity() != large.identity()


def test_a_gpu_beyond_the_allocation_is_refused():
    check_placement({"llm": spec(**VLLM, gpus=[1])}, 2)
    with pytest.raises(SettingsError, match=r"servers.llm .* resources.gpus = 3"):
        check_placement({"llm": spec(**VLLM, gpus=[2])}, 2)


def test_a_model_without_gpus_takes_the_first_if_there_is_one():
    assert [spec(**VLLM).positions(count) for count in (0, 2)] == [(), (0,)]
    assert spec(**VLLM, gpus=[]).positions(2) == ()


def test_shares_of_one_gpu_add_up():
    specs = {name: spec(**VLLM, gpus=[0]) for name in "ab"} | {"d": spec(**VLLM, gpus=[1])}
    specs["c"] = spec(**VLLM, gpus=[0], gpu_memory=0.5)
    assert check_placement(specs, 2) == {"a": 0.2, "b": 0.2, "c": 0.5, "d": 0.9}
    specs["a"] = spec(**VLLM, gpus=[0], gpu_memory=0.6)
    with pytest.raises(SettingsError, match=r"adds up to 1\.1"):
        check_placement(specs, 2)


def test_a_job_without_servers_never_imports_aiohttp():
    code = "import sys, fr_hpc.servers as s\nwith s.Servers({}): print('aiohttp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

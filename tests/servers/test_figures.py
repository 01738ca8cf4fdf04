import subprocess
import sys
from types import SimpleNamespace

import msgspec
import pytest

from fr_hpc.servers import Servers, timings
from fr_hpc.servers.timings import Meter, ServerTimings
from fr_hpc.servers.usage import Sampler
from tests.servers.launching import say, standin
from tests.standins.nvml import Card


def test_time_is_split_into_start_up_busy_and_overlap(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(timings, "time", clock)
    peers = []
    a, b = Meter(4, peers), Meter(4, peers)
    requests = [a.request(), a.request(), b.request()]
    for now, step in [
        (0, lambda: a.enter("starting")),
        (10, lambda: a.enter("serving")),
        (12, lambda: [each.__enter__() for each in requests[:2]]),
        (15, lambda: requests[2].__enter__()),
        (17, lambda: [each.__exit__(None, None, None) for each in requests[:2]]),
        (20, lambda: None),
    ]:
        clock.monotonic = lambda now=now: now
        step()
    read = a.read()
    assert (read.startup_s, read.serving_s, read.busy_s, read.overlap_s) == (10, 10, 5, 2)
    assert (read.busy_share, read.slot_share) == (0.5, 0.25)
    assert (b.read().busy_s, b.read().overlap_s) == (5, 2)


def test_percentiles_survive_saving_and_adding():
    halves = []
    for latencies_ms in (range(1, 501), range(501, 1001)):
        meter = Meter(8, [])
        for latency_ms in latencies_ms:
            meter.count_answer(latency_ms / 1000, 3, 1)
        halves.append(msgspec.json.decode(msgspec.json.encode(meter.read()), type=ServerTimings))
    total = halves[0] + halves[1]
    assert (total.requests, total.prompt_tokens, total.slots) == (1000, 3000, 8)
    for q in (0.5, 0.9, 0.99):
        assert total.percentile_s(q) == pytest.approx(q, rel=0.05)
    assert ServerTimings().percentile_s(0.5) is None


async def test_a_server_counts_its_requests_and_tokens():
    async with Servers({"llm": standin()}) as servers:
        for _ in range(3):
            await servers["llm"].chat(say("12345678"))
    counted = servers.timings()["llm"]
    assert (counted.requests, counted.generated_tokens) == (3, 6)
    assert counted.startup_s > 0
    assert 0 < counted.busy_s <= counted.serving_s
    assert servers.timings()["llm"] == counted  # its clock has stopped


def test_only_the_allocations_gpus_are_sampled(monkeypatch, install_nvml):
    ours, mig = Card("GPU-b", use=80, used_mb=900), Card("MIG-c", use=None, used_mb=5)
    install_nvml(Card("GPU-a", use=1), ours, mig)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,MIG-c")
    sampler = Sampler()
    assert sampler.sample() == 0.8
    ours.use, ours.used_mb = 40, 100
    sampler.sample()
    seen = {uuid: (g.samples, g.use_sum, g.peak_mb) for uuid, g in sampler.usage.gpus.items()}
    assert seen == {"GPU-b": (2, pytest.approx(1.2), 900), "MIG-c": (0, 0, 5)}


def test_host_memory_includes_children():
    sampler = Sampler()
    assert sampler.sample() is None
    alone_mb = sampler.usage.peak_host_mb
    code = "held = b'x' * 200 * 2**20; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        child.stdout.readline()
        sampler.sample()
        child.communicate(b"\n")
    assert sampler.usage.peak_host_mb > alone_mb + 150

import asyncio
import subprocess
import sys

import msgspec
import pytest

from fr_hpc.cells import new_cells, open_cells
from fr_hpc.runs.control.timings import summarise_server
from fr_hpc.servers import Servers
from fr_hpc.servers.timings import BEGAN_AT, ENDED_AT, READY_AT, Meter, ServerTimings
from fr_hpc.servers.usage import Sampler
from tests.servers.launching import say, standin
from tests.standins.nvml import Card


def meter(clients=1, **settings):
    spec = standin(**settings)
    with new_cells(Meter.size(spec, clients)) as file:
        return Meter(spec, open_cells(file.fileno()))


def test_the_clients_figures_add_up_and_a_dead_ones_requests_are_forgotten():
    shared = meter(clients=2, concurrency=4, replicas=2)
    shared.cells[BEGAN_AT], shared.cells[READY_AT], shared.cells[ENDED_AT] = 1, 11, 21
    for client, replica in [(0, 0), (1, 0), (1, 1), (0, 1)]:
        shared.count_sent(client, replica)
    shared.count_ended(0, 0, 6, (3, 1))
    shared.count_ended(1, 0, 4, None)
    assert [(shared.in_flight(n), shared.answers(n)) for n in (0, 1)] == [(0, 1), (2, 0)]
    shared.forget_requests(0)
    assert (shared.in_flight(1), shared.answers(0)) == (1, 1)
    read = shared.read()
    assert (read.startup_s, read.serving_s, read.slot_s, read.requests) == (10, 10, 10, 1)


def test_percentiles_survive_saving_and_adding():
    halves = []
    for latencies_ms in (range(1, 501), range(501, 1001)):
        half = meter(concurrency=8)
        half.cells[READY_AT] = 1
        for latency_ms in latencies_ms:
            half.count_ended(0, 0, latency_ms / 1000, (3, 1))
        halves.append(msgspec.json.decode(msgspec.json.encode(half.read()), type=ServerTimings))
    total = summarise_server(halves)
    assert (total.requests, total.prompt_tokens, total.starts) == (1000, 3000, 2)
    assert total.latency_s == pytest.approx({"p50": 0.5, "p90": 0.9, "p99": 0.99}, rel=0.05)
    assert ServerTimings().percentile_s(0.5) is None


async def test_a_server_counts_its_requests_and_tokens():
    async with Servers(dict.fromkeys(("llm", "other"), standin("--delay-s", 0.1))) as servers:
        for _ in range(3):
            await asyncio.gather(*(each.chat(say("12345678")) for each in servers.values()))
    counted = servers["llm"].timings()
    assert (counted.requests, counted.generated_tokens) == (3, 6)
    assert counted.startup_s > 0
    assert 0 < counted.overlap_s <= counted.busy_s <= counted.serving_s
    assert servers["llm"].timings() == counted  # its clock has stopped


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

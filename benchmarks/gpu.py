"""The embedded judge on a device, beside the stock pipeline.

    python -m benchmarks.gpu [--data DIR] [--answers N] [--pairs N] [--precision P] [--model M]

The whole check runs as a job of one local worker, on a GPU if there is one. The pairs that it
judged then go to each pipeline. DIR holds ragtruth/, whose answers are checked against their
sources; without it the text is made up. On a CPU the pipelines are timed in CPU seconds.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from msgspec.structs import replace
from sentence_transformers import CrossEncoder

import fr_hpc
from benchmarks.labelled import documents_of, records_of
from fr_hpc.cores import usable_cores
from fr_hpc.validation import Pair
from fr_hpc.validation.judges.nli_model import MOST_TOKENS, NLIModel, label_columns
from fr_hpc.validation.settings import NLI_MODELS, CheckSettings

HAS_GPU = torch.cuda.is_available()
STOCK_BATCH = 64 if HAS_GPU else 4  # Small batches pad less, which is its best case on a CPU.
PAIRS_PER_TURN = 4096 if HAS_GPU else 16  # Taking turns spreads a busy machine's noise evenly.
PAIRS_PER_CALL = 16  # about what one answer asks for


def made_up_answers(count):
    """Each has five sentences, of which three are in its context of twelve."""
    rng = random.Random(0)
    places = ["mill", "harbour", "school", "bridge", "museum", "railway", "library", "orchard"]
    deeds = ["was rebuilt", "closed for a winter", "took on more staff", "was sold", "flooded"]

    def sentence():
        return (
            f"The {rng.choice(places)} beside the old {rng.choice(places)} {rng.choice(deeds)} in "
            f"{rng.randrange(1800, 2000)}, according to a report that {rng.randrange(3, 90)} "
            f"people signed after the {rng.choice(places)} {rng.choice(deeds)}."
        )

    for number in range(count):
        context = [sentence() for _ in range(12)]
        text = " ".join([*rng.sample(context, 3), sentence(), sentence()])
        yield {"id": number, "text": text, "contexts": [" ".join(context)]}


def real_answers(folder, count):
    texts = {document["id"]: document["text"] for document in documents_of(folder)}
    for record in records_of(folder, limit=count):
        contexts = [texts[source] for source in record["sources"]]
        yield {"id": record["id"], "text": record["text"], "contexts": contexts}


def whole_check(answers, settings, folder):
    """Prints its figures, and returns the pairs that it judged."""
    file = folder / "answers.jsonl"
    file.write_text("".join(json.dumps(answer) + "\n" for answer in answers))
    job = {
        "resources": {"workers": 1, "gpus": int(HAS_GPU), "cpus": usable_cores()},
        "factcheck": {"nli_model": settings.nli_model, "precision": settings.precision},
    }
    run = fr_hpc.submit(input=file, run=folder / "run", scheduler="local", settings=job, wait=True)
    claims = [claim for row in fr_hpc.results(run) for claim in row.get("claims", ())]
    timings = json.loads((run / "timings.json").read_text())
    useful_s = 3600 * timings["worker_hours"]["useful"]
    print(f"The whole check: {len(claims):,} claims, {len(claims) / useful_s:,.2f} a second.")
    print(f"The device was busy {busy_share(timings):.0%} of the time after start-up.\n")
    pairs = (
        Pair(each["passage"], claim["claim"]) for claim in claims for each in claim["evidence"]
    )
    return list(dict.fromkeys(pairs))


def busy_share(timings):
    """By NVML for a GPU. For a CPU, the share of the time in which the model had a batch."""
    worker = timings["workers"][0]
    if uses := [use for at_s, use in worker["gpu_use"] if at_s > worker["startup_s"]]:
        return mean(uses)
    return timings["waits"]["device"]


def stock(name, dtype):
    model = CrossEncoder(name, model_kwargs={"dtype": dtype}, max_length=MOST_TOKENS)
    columns = label_columns(name, model.model.config.id2label)
    return lambda pairs: model.predict(pairs, batch_size=STOCK_BATCH)[:, columns]


def ours(settings):
    model = NLIModel(settings)

    async def judge(pairs):
        calls = [pairs[at : at + PAIRS_PER_CALL] for at in range(0, len(pairs), PAIRS_PER_CALL)]
        return np.concatenate(await asyncio.gather(*map(model.judge, calls)))

    return lambda pairs: asyncio.run(judge(pairs))


def compare(pipelines, pairs):
    """The first pipeline is in fp32. Each is warmed up before it is timed."""
    clock = time.perf_counter if HAS_GPU else time.process_time
    seconds, labels = dict.fromkeys(pipelines, 0.0), {name: [] for name in pipelines}
    for pipeline in pipelines.values():
        pipeline(pairs[: PAIRS_PER_TURN // 16])
    for start in range(0, len(pairs), PAIRS_PER_TURN):
        for name, pipeline in pipelines.items():
            before = clock()
            labels[name] += list(pipeline(pairs[start : start + PAIRS_PER_TURN]).argmax(1))
            seconds[name] += clock() - before
    first = next(iter(pipelines))
    print(f"| {len(pairs):,} pairs | Pairs a second | Ratio | Labels that differ from fp32 |")
    print("| --- | --- | --- | --- |")
    for name, spent in seconds.items():
        changed = sum(a != b for a, b in zip(labels[name], labels[first], strict=True))
        rate, ratio = len(pairs) / spent, seconds[first] / spent
        print(f"| {name} | {rate:,.2f} | {ratio:.2f} | {changed} ({changed / len(pairs):.1%}) |")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--answers", type=int, default=4000 if HAS_GPU else 8)
    parser.add_argument("--pairs", type=int, default=16_384 if HAS_GPU else 48, help="at most")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--model", default=NLI_MODELS["default"])
    options = parser.parse_args(arguments)
    settings = CheckSettings(nli_model=options.model, precision=options.precision)
    print(f"Device: {torch.cuda.get_device_name() if HAS_GPU else 'the CPU'}.")
    answers = made_up_answers(options.answers)
    if options.data:
        answers = real_answers(options.data / "ragtruth", options.answers)
    with tempfile.TemporaryDirectory() as scratch:
        pairs = whole_check(answers, settings, Path(scratch))[: options.pairs]
    pipelines = {"Stock, fp32": stock(options.model, torch.float32)}
    if HAS_GPU:
        pipelines["Stock, fp16"] = stock(options.model, torch.float16)
    pipelines["Ours, fp32"] = ours(replace(settings, precision="fp32"))
    pipelines[f"Ours, {options.precision}"] = ours(settings)
    compare(pipelines, pairs)


if __name__ == "__main__":
    main()

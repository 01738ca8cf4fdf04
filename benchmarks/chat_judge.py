"""How well a chat model judges through a real Ollama, and what it is asked for each claim.

    python -m benchmarks.chat_judge DATA [--model NAME] [--url URL] [--out FILE] [--against FILE]

DATA is RAGTruth as corpus.jsonl and answers.jsonl with `gold_spans`. Its answers to questions each
have three passages, which become their contexts. Of each answer, up to three sentences with a
marked error are checked, and as many without. The shortest sources come first, to spare a CPU.
Each answer's row is added to --out as it comes, and a second start goes on from there.
"""

import argparse
import asyncio
import json
import random
import re
import tempfile
from pathlib import Path

import numpy as np

from fr_hpc import FactChecker
from fr_hpc.servers import Server, ServerSpec
from fr_hpc.validation.claims.answer import read_answer
from fr_hpc.validation.claims.sentences import sentence_claims
from fr_hpc.validation.judges.served import ServedJudge
from fr_hpc.validation.roles import Claim

DRAWS = 4000


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def sample(data, most_claims):
    """One answer to each question, so that no source is cached from another answer."""
    sources = {each["id"]: each["text"] for each in read(data / "corpus.jsonl")}
    answers = [each for each in read(data / "answers.jsonl") if each.get("question")]
    best = {}
    for answer in answers:
        sound, false = [], []
        for claim in sentence_claims(read_answer(answer["text"], lambda _: None)):
            start, end = claim.span
            is_false = any(s["start"] < end and start < s["end"] for s in answer["gold_spans"])
            (false if is_false else sound).append(claim.text)
        count, source = min(3, len(sound), len(false)), answer["sources"][0]
        if 2 * count > len(best.get(source, {}).get("claims", ())):
            draw = random.Random(answer["id"]).sample
            best[source] = answer | {
                "claims": draw(sound, count) + draw(false, count),
                "sound": [True] * count + [False] * count,
                "contexts": [p.strip() for p in re.split(r"passage \d:", sources[source])[1:]],
            }
    for source in sorted(best, key=lambda source: len(sources[source])):
        if most_claims > 0:
            most_claims -= len(best[source]["claims"])
            yield best[source]


async def measure(answers, options):
    where = {"url": options.url} if options.url else {"kind": "ollama"}
    async with Server(ServerSpec(**where, model=options.model, concurrency=1)) as server:
        checker = FactChecker([], judge=ServedJudge(server), find_faulty_words=options.faulty_words)
        for answer in answers:
            before = server.timings()
            result = await checker.check_async(
                answer["text"],
                question=answer["question"],
                claims=[Claim(claim, None) for claim in answer["claims"]],
                contexts=answer["contexts"],
            )
            after = server.timings()
            row = {
                "id": answer["id"],
                "sound": answer["sound"],
                "support": [
                    max((e.supports for e in c.evidence), default=0) for c in result.claims
                ],
                "grounded": [claim.grounded for claim in result.claims],
                "requests": after.requests - before.requests,
                "prompt tokens": after.prompt_tokens - before.prompt_tokens,
            }
            with options.out.open("a") as file:
                print(json.dumps(row), file=file)


def column(rows, name):
    return np.concatenate([row[name] for row in rows])


def auroc(rows):
    sound, support = column(rows, "sound"), column(rows, "support")
    return (np.sign(support[sound][:, None] - support[~sound]).mean() + 1) / 2


def with_interval(figure, rows):
    """Whole answers are drawn, since an answer's claims share their evidence."""
    draw = random.Random(0).choices
    drawn = [figure(draw(rows, k=len(rows))) for _ in range(DRAWS)]
    return "{:.3f} ({:.3f} to {:.3f})".format(figure(rows), *np.quantile(drawn, [0.025, 0.975]))


def report(rows, others):
    sound, grounded = column(rows, "sound"), column(rows, "grounded")
    print(f"{len(sound)} claims of {len(rows)} answers. AUROC: {with_interval(auroc, rows)}")
    print(f"Grounded: {grounded[sound].sum()} sound claims, and {grounded[~sound].sum()} false")
    for name in ("requests", "prompt tokens"):
        print(f"For each claim, {name}: {sum(row[name] for row in rows) / len(sound):.1f}")
    if pairs := [(row, other) for row in rows for other in others if row["id"] == other["id"]]:

        def gain(drawn):
            return auroc([row for row, _ in drawn]) - auroc([other for _, other in drawn])

        print(f"Gain in AUROC, on {len(pairs)} answers: {with_interval(gain, pairs)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="staged")
    parser.add_argument("--url", help="of a running server, in place of an Ollama that this starts")
    parser.add_argument("--claims", type=int, default=100)
    parser.add_argument("--faulty-words", action="store_true", help="seek them, and count that too")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--against", type=Path, help="the rows of another model or release")
    options = parser.parse_args()
    answers = {each["id"]: each for each in sample(options.data, options.claims)}
    with tempfile.TemporaryDirectory() as scratch:
        options.out = options.out or Path(scratch, "rows.jsonl")
        done = {row["id"] for row in read(options.out)}
        if left := [answer for name, answer in answers.items() if name not in done]:
            asyncio.run(measure(left, options))
        rows = [row for row in read(options.out) if row["id"] in answers]
    report(rows, read(options.against) if options.against else [])


if __name__ == "__main__":
    main()

"""What a small model's claims drop, add and leave unclear, through a real Ollama.

    python -m benchmarks.extraction [--model NAME] [--out FILE]
    python -m benchmarks.extraction --score benchmarks/extraction_data/smollm2-1.7b-q8.jsonl

The texts are made up and model-labelled. Each has `facts`, the words that one claim must hold
together; `subjects`, one of which a claim must name to stand alone; and `not_facts`, words from its
thoughts or small talk. A claim adds a fact if it has one of those, or a number or a name that is in
neither the text nor the question. Words are a rough measure, so read the claims too.
"""

import argparse
import asyncio
import json
import re
from collections import Counter
from pathlib import Path

import Stemmer

from fr_hpc import CheckError
from fr_hpc.servers import Server, ServerSpec
from fr_hpc.validation.judges.served import served_extractor

TEXTS = Path(__file__).with_name("extraction_data") / "texts.jsonl"
STEM = Stemmer.Stemmer("english").stemWords


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def words(text):
    plain = re.sub(r"n['’]t\b|\b(never|no|without|cannot)\b", " not ", text.lower())
    return set(STEM(re.findall(r"\d+(?:\.\d+)?|[^\W\d]+", plain)))


def count(labelled, claims):
    said = [words(claim) for claim in claims]
    known = words(f"{labelled['question'] or ''} {labelled['text']}")
    traps = words(" ".join(labelled["not_facts"]))
    names = [words(" ".join(re.findall(r"(?<= )[A-Z]\w+|\d[\d.]*", claim))) for claim in claims]
    return Counter(
        {
            "facts": len(labelled["facts"]),
            "dropped": sum(all(words(fact) - s for s in said) for fact in labelled["facts"]),
            "claims": len(claims),
            "added": sum(bool(s & traps or n - known) for s, n in zip(said, names, strict=True)),
            "not alone": sum(all(words(n) - s for n in labelled["subjects"]) for s in said),
        }
    )


async def extract(model, texts):
    spec = ServerSpec(kind="ollama", model=model, concurrency=1, context_tokens=2048)
    async with Server(spec) as server:
        for each in texts:
            try:
                claims = await served_extractor(server).extract(each["text"], each["question"])
            except CheckError:
                claims = []
            yield {"id": each["id"], "claims": [claim.text for claim in claims]}


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="staged")
    parser.add_argument("--out", type=Path, help="keep the claims here")
    parser.add_argument("--score", type=Path, help="claims that were kept: no model runs")
    options = parser.parse_args()
    texts = {each["id"]: each for each in read(TEXTS)}
    if options.score:
        outputs = read(options.score)
    else:
        outputs = [each async for each in extract(options.model, texts.values())]
    if options.out:
        options.out.write_text("".join(f"{json.dumps(each)}\n" for each in outputs))
    total = sum((count(texts[each["id"]], each["claims"]) for each in outputs), Counter())
    print(f"Facts dropped: {total['dropped']} of {total['facts']}")
    print(f"Claims that add a fact: {total['added']} of {total['claims']}")
    print(f"Claims that don't stand alone: {total['not alone']} of {total['claims']}")


if __name__ == "__main__":
    asyncio.run(main())

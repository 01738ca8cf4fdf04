"""How a check's CPU time and its result's size grow with inputs that are long in one way.

python -m benchmarks.growth
"""

import argparse
import time

import orjson

from fr_hpc import FactChecker


class Indifferent:
    async def judge(self, pairs):
        return [(0, 0, 1)] * len(pairs)


def spaces(n):
    line = f"The fee is $5{' ' * n}a month."
    return line, [line]


def long_cell(n):
    cell = ", ".join(f"room {at} has a view" for at in range(n // 20))
    return f"| Hotel | Rooms |\n| --- | --- |\n| Alpha | {cell} |", ["Alpha has rooms."]


def many_contexts(n):
    facts = [f"Item {at} costs {at % 97} dollars in the shop." for at in range(n)]
    return " ".join(facts), facts


CASES = {
    "Spaces in a line": (spaces, 40_000),
    "Bytes in a table's cell": (long_cell, 131_000),
    "Claims, with as many contexts": (many_contexts, 3000),
}


def measure(text, contexts):
    start = time.process_time()
    result = FactChecker([], judge=Indifferent()).check(text, contexts=contexts)
    return time.process_time() - start, len(orjson.dumps(result.to_dict()))


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| Input | Size | CPU time | At ten times the size | Its result |")
    print("| --- | --- | --- | --- | --- |")
    for name, (make, size) in CASES.items():
        measure(*make(100))
        (seconds, row), (longer, larger) = measure(*make(size)), measure(*make(10 * size))
        ratios = f"{longer / seconds:.1f} times | {larger / row:.1f} times"
        print(f"| {name} | {size:,} | {seconds:.2f} s | {ratios} |", flush=True)


if __name__ == "__main__":
    main()

"""One side of benchmarks.search, run as a script so that it uses its own Python's frhpc."""

import json
import sys
import time

from fr_hpc import LocalVectorDB

ROUNDS, ENOUGH_S = 4, 10

path, work = sys.argv[1:]
store = LocalVectorDB(path, create=False)
opening_s = time.process_time()
if work == "index":
    store.build_approximate_index()
    sys.exit()

from synthetic import Corpus  # noqa: E402 (not part of the opening time)

store.embedder = corpus = Corpus()
claims = corpus.make_claims(store)
store.query_many(claims[:8], search_type=work)  # loads and compiles
rounds = []
while len(rounds) < ROUNDS and sum(rounds) < ENOUGH_S:
    began = time.process_time()
    found = store.query_many(claims, search_type=work, k=10)
    rounds.append(time.process_time() - began)
hits = [[(hit.id, hit.score) for hit in own] for own in found]
print(json.dumps({"claims_per_s": len(claims) / min(rounds), "hits": hits, "opening_s": opening_s}))

"""Print each claim of a finished run with its verdict: python show.py RUN"""

import sys

import fr_hpc

VERDICTS = {"supports": "grounded", "contradicts": "contradicted", "unrelated": "ungrounded"}

for row in fr_hpc.results(sys.argv[1]):
    print(f"\n{row['id']}: {row.get('error') or format(row['overall_score'], '.2f')}")
    for claim in row.get("claims", []):
        print(f"  {VERDICTS[claim['polarity']]:<13} {claim['claim']}")
        if claim["polarity"] != "unrelated":
            print(f"  {'':<13} {claim['source_id']}: “{claim['source_excerpt']}”")

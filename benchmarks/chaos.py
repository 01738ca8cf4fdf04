"""An unattended run under every kind of fault at once, as tests/support/chaos.py causes them.

python -m benchmarks.chaos [--records 50000] [--kills 100] [--bad 35] [--seed 1]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.support.chaos import is_clean, run_chaos


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=50_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--bad", type=int, default=35, help="records with a fault")
    parser.add_argument("--seed", type=int, default=1)
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder:
        figures = run_chaos(Path(folder).resolve(), **options)
    for name, value in (options | figures).items():
        print(f"| {name} | {value} |")
    sys.exit(not is_clean(figures))


if __name__ == "__main__":
    main()

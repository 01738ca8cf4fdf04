"""The samples in an `.eval` log of Inspect's, which is a zip archive with a JSON file for each."""

import json
import re
import sys
from pathlib import Path

from fr_hpc.errors import InputError
from fr_hpc.records.rows import MAX_WHOLE_FILE_BYTES, BadRow, NumberedRows, check_size, plain

# Inspect packs them with zstd, which Python's own zipfile reads from 3.14 on.
if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

_SAMPLE = re.compile(r"samples/(.*)_epoch_(\d+)\.json", re.DOTALL)


def inspect_rows(path: Path) -> NumberedRows:
    """By epoch and id. Of a sample that was run again, the archive gives the last copy."""
    number = 0
    try:
        with zipfile.ZipFile(path) as archive:
            names = filter(None, map(_SAMPLE.fullmatch, set(archive.namelist())))
            in_order = sorted(names, key=lambda name: (int(name[2]), name[1].zfill(20), name[0]))
            for number, name in enumerate(in_order, 1):
                size = archive.getinfo(name[0]).file_size
                check_size(path, number, size, unit="row", limit=MAX_WHOLE_FILE_BYTES)
                yield number, dict(plain(json.loads(archive.read(name[0]))))
    except BadRow as problem:
        raise problem.at(path, number, "row") from None
    except InputError:
        raise
    except Exception as error:  # each compression library has errors of its own
        raise InputError(f"{path} can't be read as a log of Inspect's: {error}.") from None

"""The samples hold marks where the release wrote paths, so that they work in any folder."""

import shutil
import sys
from pathlib import Path

from tests.support import ROOT

SAMPLES = Path(__file__).with_name("0.1.0")


def marks(folder):
    """What each mark stands for on this machine."""
    return {"@HERE@": str(folder), "@PYTHON@": sys.executable, "@ROOT@": str(ROOT)}


def unpack(folder):
    """Make `folder` a user's folder as the release left it: job files, a store and three runs."""
    shutil.unpack_archive(SAMPLES / "folder.tar.xz", folder, filter="data")
    replace_in_files(folder, marks(folder))


def replace_in_files(folder, replacements):
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix != ".segment":
            content = path.read_bytes()
            for old, new in replacements.items():
                content = content.replace(old.encode(), new.encode())
            path.write_bytes(content)

"""The samples hold marks where the release wrote paths, so that they work in any folder."""

import json
import shutil
import sys
from pathlib import Path

from tests.support import ROOT

RELEASES = ["35a1e7c", "afb91b9"]  # each has a folder here, named for its commit


def marks(folder):
    """What each mark stands for on this machine."""
    return {"@HERE@": str(folder), "@PYTHON@": sys.executable, "@ROOT@": str(ROOT)}


def unpack(folder, release=RELEASES[0]):
    """Make `folder` a user's folder as the release left it: job files, a store and three runs."""
    shutil.unpack_archive(Path(__file__).parent / release / "folder.tar.xz", folder, filter="data")
    replace_in_files(folder, marks(folder))


def said_by(release):
    """What the release itself answered about its samples."""
    return json.loads((Path(__file__).parent / release / "said.json").read_text())


def replace_in_files(folder, replacements):
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix != ".segment":
            content = path.read_bytes()
            for old, new in replacements.items():
                content = content.replace(old.encode(), new.encode())
            path.write_bytes(content)

"""Runs that earlier releases wrote, brought to today's format as they are read."""

import copy
from typing import Any

from fr_hpc.runs.job import Job
from fr_hpc.runs.state.private import public


def upgrade_manifest(manifest: dict[str, Any]) -> None:
    for step in (_to_format_2, _to_format_3)[manifest["format"] - 1 :]:
        step(manifest)


def upgrade_versions(pinned: dict[str, str], settings: dict[str, Any]) -> dict[str, str]:
    """Before format 3, a fact-check did not pin its rules."""
    return {"the rules": "1"} | pinned if "factcheck" in settings else pinned


def _to_format_2(manifest: dict[str, Any]) -> None:
    """Format 1 kept the task's tables among the job's keys, and left default models unnamed."""
    job = manifest["job"]
    names = job.keys() - Job.__struct_fields__
    job["tables"] = {name: table for name in names if (table := job.pop(name))}
    submitted = manifest["settings"].get("factcheck", {}).get("providers", {})
    for name, table in job["tables"].get("factcheck", {}).get("providers", {}).items():
        if "model" not in table:
            table["model"] = submitted[name]["model"]
            manifest["overrides"][f"factcheck.providers.{name}.model"] = table["model"]


def _to_format_3(manifest: dict[str, Any]) -> None:
    """Format 2 had no private file, and kept the job only as its task had prepared it."""
    job = manifest["job"]
    if "turns" not in job:  # how chats were read before there was a choice
        job["turns"] = manifest["overrides"]["turns"] = "last"
    given = copy.deepcopy(job)
    if job["task"] == "index":
        given |= {"slice_size": None, "record_timeout_s": job.get("record_timeout_s") or None}
        given["tables"]["index"].pop("fingerprint", None)
    manifest |= {"given": given, "frhpc_version": "0.1.0"}
    manifest |= {key: public(manifest.get(key, {})) for key in ("settings", "variant")}

"""What the user docs of a release show keeps working. Additions are free.

Only documented names, arguments and flags belong here: everything else may change.
"""

import inspect
import pkgutil
import re

import click
import pytest

import fr_hpc
from fr_hpc.cli import main

_NEW_RUN = "--run= --scheduler= --site= --set*"
_INPUT = "--workers= --text-field= --id-field= --encoding= --dry-run --wait"
_GOLD = "--labels-field= --sources-field= --hallucinated-field= --label* --json"
# "=" follows a flag that takes a value, and "*" one that may be repeated too.
COMMANDS = {
    "init": "",
    "index a b --store kb": f"{_NEW_RUN} {_INPUT} --embedding-model= --approximate",
    "stage job.toml": "--set*",
    "check job.toml": f"{_NEW_RUN} --here --json",
    "submit job.toml": f"{_NEW_RUN} {_INPUT} --input* --corpus* --store* --limit= "
    "--question-field= --contexts-field= --fail-under=",
    "submit": "",
    "status run": "--watch --json",
    "status": "",
    "logs run": "--worker= --server= --gather -n= --follow",
    "resume run": "--retry-failed --wait",
    "cancel run": "",
    "gather run": "--partial --set*",
    "eval run": _GOLD,
    "report a b": "--out= --group-by* --answers= --fail-under=",
    "compare a b": f"--by= --labels* --out* {_GOLD}",
    "label a b": "--sample= --seed= --out= --sheet=",
    "calibrate run --out fit.json": f"--labels* --max-false-pass= {_GOLD}",
    "verify text --store kb": "--store* --source* --set* --json --fail-under=",
}
VALUES = {"--set*": "a=b", "--label*": "T=supports", "--max-false-pass=": "0.05"}

_CHECK = "text, sources=, *, question, claims, contexts"
_PROVIDER = "client, *, model, timeout_s, retries, concurrency"
# "=" follows an argument that may be given by position or by name. After "*", only names count.
CALLS = {
    "fr_hpc.submit": "job, *, settings, wait, run, input, scheduler, dry_run",
    "fr_hpc.status": "run",
    "fr_hpc.results": "run",
    "fr_hpc.Worker": "run",
    "fr_hpc.FactChecker": "databases, llm=, model=, similarity_threshold=, min_grounding_score=, "
    "search_type=, top_k=, max_concurrent=, *, extractor, judge, judge_servers",
    "fr_hpc.FactChecker.check": f"self, {_CHECK}",
    "fr_hpc.FactChecker.check_async": f"self, {_CHECK}",
    "fr_hpc.LocalVectorDB": "path, *, embedding_model, device, create",
    "fr_hpc.LocalVectorDB.upsert": "self, texts, ids=, metadata=",
    "fr_hpc.LocalVectorDB.delete": "self, ids",
    "fr_hpc.LocalVectorDB.get": "self, ids",
    "fr_hpc.LocalVectorDB.query": "self, text, *, search_type, return_type, k, score_threshold, "
    "document_ids",
    "fr_hpc.LocalVectorDB.query_many": "self, texts",
    "fr_hpc.LocalVectorDB.query_each": "self, queries",
    "fr_hpc.LocalVectorDB.build_approximate_index": "self",
    "fr_hpc.validation.AnthropicProvider": _PROVIDER,
    "fr_hpc.validation.OpenAIProvider": _PROVIDER,
    "fr_hpc.validation.GeminiProvider": _PROVIDER,
    "fr_hpc.validation.OllamaProvider": "client, model=, *, timeout_s, retries, concurrency",
    "fr_hpc.validation.Probabilities": "supports=, contradicts=, unrelated=",
    "fr_hpc.servers.Server": "spec",
    "fr_hpc.servers.Servers": "specs",
    "fr_hpc.servers.Server.chat": "self, messages, *, schema, max_tokens",
    "fr_hpc.servers.Server.reply": "self, messages, *, seed, temperature",
    "fr_hpc.servers.Server.choose": "self, messages, letters",
    "fr_hpc.servers.Server.first_token": "self, prompt",
    "fr_hpc.servers.Server.decide": "self, state, questions",
}

MEMBERS = {
    "fr_hpc.FactCheckResult": "claims overall_score has_contradictions citation_text "
    "annotated_text unknown_sources unchecked warnings to_dict from_dict",
    "fr_hpc.ClaimResult": "claim original_sentence span grounded contradiction polarity disputed "
    "cited miscited confidence source_id database_name similarity source_excerpt excerpt_span "
    "evidence to_dict from_dict",
    "fr_hpc.validation.Evidence": "passage supports contradicts unrelated source_id database_name "
    "similarity excerpt excerpt_span excerpt_spans judge raw scope same_subject unfitted alone",
    "fr_hpc.validation.Claim": "",
    "fr_hpc.validation.LLMProvider": "complete",
    "fr_hpc.validation.BaseJudge": "weights load suits_hosts weigh",
    "fr_hpc.store.Document": "id content title metadata",
    "fr_hpc.store.Hit": "id document_id content score start end title metadata",
    "fr_hpc.servers.Server": "api timings __enter__ __aenter__",
    "fr_hpc.servers.ServerSpec": "kind model",
    "fr_hpc.servers.ServerKind": "program api ready_path concurrency arguments check variables "
    "loads_model",
    "fr_hpc.schedulers.Scheduler": "template submit query cancel check detect survey",
    "fr_hpc.schedulers.Cluster": "limits",
    "fr_hpc.schedulers.JobStatus": "",
    "fr_hpc.schedulers.local.Local": "template check",
    "fr_hpc.runs.task.Task": "tables needs_text read_table start",
    "fr_hpc.settings.Settings": "",
}

ERRORS = {
    "FrhpcError": "UsageError BackendError CheckError",
    "UsageError": "SettingsError InputError StoreError",
    "BackendError": "ProviderError ServerError",
    "CheckError": "ExtractionError JudgeError CutOffError RequestError",
}


@pytest.mark.parametrize("line", COMMANDS)
def test_a_documented_command_takes_its_arguments_and_flags(line):
    name, *words = line.split()
    for flag in COMMANDS[line].split():
        words += [flag.rstrip("=*"), VALUES.get(flag, "1")] if flag[-1] in "=*" else [flag]
    command = main.get_command(click.Context(main), name)
    command.make_context(name, words)
    repeated = {flag for each in command.params if each.multiple for flag in each.opts}
    assert set(re.findall(r"(\S+)\*", COMMANDS[line])) <= repeated


@pytest.mark.parametrize("name", CALLS)
def test_a_documented_call_is_still_taken(name):
    placed, _, named = (part.replace(",", " ").split() for part in CALLS[name].partition("*"))
    signature = inspect.signature(pkgutil.resolve_name(name))
    signature.bind(*placed, **dict.fromkeys(named))
    for given, parameter in zip(placed, signature.parameters, strict=False):
        assert not given.endswith("=") or given == f"{parameter}="


@pytest.mark.parametrize("name", MEMBERS)
def test_a_documented_class_has_its_members(name):
    kind = pkgutil.resolve_name(name)
    declared = {member for base in kind.__mro__ for member in inspect.get_annotations(base)}
    assert set(MEMBERS[name].split()) - declared - set(dir(kind)) == set()


@pytest.mark.parametrize("kind", ERRORS)
def test_a_documented_error_is_of_its_kind(kind):
    for name in ERRORS[kind].split():
        assert issubclass(getattr(fr_hpc, name), getattr(fr_hpc, kind))

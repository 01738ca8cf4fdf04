"""Write docs/job-file.md from the classes of settings: `make docs`.

A key's meaning is the comment above its field. Where the default is worked out later, that comment
ends with "Default: ...", which goes in the column of defaults.
"""

import inspect
import json
import re
from pathlib import Path

import msgspec
from msgspec import inspect as types

from fr_hpc.models.providers import ProviderSpec
from fr_hpc.runs.job import JobFile
from fr_hpc.schedulers import Resources, Site
from fr_hpc.servers import ServerSpec
from fr_hpc.tasks.factcheck.options import FactCheckOptions
from fr_hpc.tasks.generate.options import GenerateOptions
from fr_hpc.tasks.index import IndexOptions
from fr_hpc.training.options import TrainOptions

PAGE = Path(__file__).parents[1] / "docs/job-file.md"

OPENING = """\
# Keys of job files and site profiles
<!-- `make docs` writes this page from the comments on the settings' fields. -->

Flags beat the [job file](runs.md), which beats the [site profile](clusters.md#site-profiles). Paths
are relative to the job file. `input`, `leave_out`, `stores` and `corpus` take one text or a list.
`[sweep]` takes [any key with a list of values](runs.md#sweeps).
"""

SECTIONS = {
    "Top level": JobFile,
    "`[resources]`": Resources,
    "`[factcheck]`": FactCheckOptions,
    "`[factcheck.providers.NAME]`": ProviderSpec,
    "`[servers.NAME]`": ServerSpec,
    "`[generate]`": GenerateOptions,
    "`[index]`": IndexOptions,
    "`[train]`": TrainOptions,
    "Site profile": Site,
}

# Tables that have a section of their own, and keys that frhpc fills in itself.
UNLISTED = {
    JobFile: {"resources", "servers"},
    FactCheckOptions: {"providers"},
    TrainOptions: {"start", "gold"},
    IndexOptions: {"fingerprint", "earlier"},
}

TYPE_NAMES = {
    types.StrType: "text",
    types.IntType: "integer",
    types.FloatType: "number",
    types.BoolType: "boolean",
    types.VarTupleType: "list",
    types.TupleType: "pair",
    types.DictType: "table",
    types.StructType: "file",
}


def comments(settings: type) -> dict[str, str]:
    """The comment above each field. A subclass's beats its base's."""
    found = {}
    for base in reversed(settings.__mro__):
        if base.__module__.startswith("fr_hpc"):
            source = inspect.getsource(base)
            for lines, key in re.findall(r"^((?:    # .*\n)+)    (\w+): ", source, re.MULTILINE):
                found[key] = " ".join(line.removeprefix("    # ") for line in lines.splitlines())
    return found


def type_name(kind: types.Type) -> str:
    if isinstance(kind, types.UnionType):
        given = [option for option in kind.types if not isinstance(option, types.NoneType)]
        return " or ".join(map(type_name, given))
    if isinstance(kind, types.LiteralType):
        return ", ".join(f"`{value}`" for value in kind.values)
    return TYPE_NAMES[type(kind)]


def default_of(field: types.Field) -> str:
    if field.required:
        return "required"
    if field.default in (None, (), msgspec.NODEFAULT):
        return ""
    return f"`{json.dumps(field.default)}`"


def table(settings: type) -> str:
    rows = ["| Key | Type | Meaning | Default |", "| --- | --- | --- | --- |"]
    meanings = comments(settings)
    own_keys_first = [*inspect.get_annotations(settings), *settings.__struct_fields__]
    fields = types.type_info(settings).fields
    for field in sorted(fields, key=lambda field: own_keys_first.index(field.name)):
        if field.name in UNLISTED.get(settings, ()):
            continue
        if field.name not in meanings:
            raise ValueError(f"{settings.__name__}.{field.name} needs a comment above it.")
        marked = re.sub(r'`[^`]*`|"[^"]*"', lambda m: f"`{m[0].strip('`')}`", meanings[field.name])
        meaning, _, default = marked.removesuffix(".").partition(". Default: ")
        cells = [f"`{field.name}`", type_name(field.type), meaning, default or default_of(field)]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def page() -> str:
    return OPENING + "".join(f"\n## {name}\n\n{table(kind)}\n" for name, kind in SECTIONS.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

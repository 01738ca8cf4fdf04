"""How a worker will start its servers, as comments for its script."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from fr_hpc.servers import launch
from fr_hpc.servers.kinds import Place
from fr_hpc.servers.spec import ServerSpec, check_placement

# The real ones are chosen on the node. No folder can be made beside this one.
_PORT, _SCRATCH = 65535, Path(os.devnull, "scratch")


def describe_servers(specs: Mapping[str, ServerSpec], gpus: int) -> Iterator[str]:
    """The user's own words and values may hold secrets, so they are only named."""
    shares = check_placement(specs, gpus)
    for name, spec in specs.items():
        if spec.url:
            yield f"Server {name} is running already, at its `url`."
            continue
        kind, positions = spec.server_kind, spec.positions(gpus)
        first = tuple(f"$GPU{at}" for at in positions[: len(positions) // spec.replicas])
        place = Place(first, shares[name])
        where = f"GPU {', '.join(map(str, positions))} of the worker's" if positions else None
        where = where or ("all of the worker's GPUs" if gpus and spec.gpus is None else "the CPU")
        copies = f", the first of {spec.replicas} replicas" * (spec.replicas > 1)
        program = f"{spec.env}/bin/{kind.program}" if spec.env else kind.program
        words = ["<wrapper>"] * bool(spec.wrapper) + ["<command>" if spec.command else program]
        words += kind.arguments(place, _PORT) + ["<args>"] * bool(spec.args)
        ours = launch.own_variables(kind, place, _PORT, _SCRATCH)
        ours["PATH"] = f"{spec.env}/bin:$PATH" if spec.env else os.environ.get("PATH", "")
        shown = [f"{key}={value}" for key, value in ours.items() if value != os.environ.get(key)]
        shown += [f"{kind.key_variable}=<key>"] * bool(kind.key_variable)
        yield f"Server {name} ({spec.kind}), on {where}{copies}:"
        for line in (" ".join(words), f"frhpc sets: {' '.join(shown)}"):
            yield "  " + line.replace(str(_PORT), "$PORT").replace(str(_SCRATCH), "$SCRATCH")
        if spec.variables:
            yield f"  Your `variables` set: {' '.join(spec.variables)}"

"""What a program can rely on: names, arguments, fields, commands and flags, as plain data."""

import dataclasses
import enum
import importlib
import inspect

import click

MODULES = [
    "fr_hpc",
    "fr_hpc.records",
    "fr_hpc.schedulers",
    "fr_hpc.servers",
    "fr_hpc.store",
    "fr_hpc.validation",
    "fr_hpc.validation.providers",
]


def parameters(function):
    """Each as "POSITION:name", or "name" if it has no position; "=" follows an optional one."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in
        return []
    words = []
    for position, parameter in enumerate(found):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            words.append("*" if parameter.kind is parameter.VAR_POSITIONAL else "**")
        else:
            place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{position}:"
            words.append(place + parameter.name + "=" * (parameter.default is not parameter.empty))
    return words


def members(kind):
    """The public attributes of a class: a method's parameters, or None for a field."""
    names = [name for name in dir(kind) if not name.startswith("_")]
    if issubclass(kind, enum.Enum):
        return {member.name: member.value for member in kind}
    found = dict.fromkeys(names)
    if dataclasses.is_dataclass(kind):
        found |= dict.fromkeys(field.name for field in dataclasses.fields(kind))
    for name in [*names, "__call__", "__len__", "__contains__", "__enter__", "__aenter__"]:
        method = getattr(kind, name, None)
        if inspect.isfunction(method) or inspect.ismethod(method):
            found[name] = " ".join(parameters(method))
    return found


def describe(thing):
    if not inspect.isclass(thing):
        return {"call": " ".join(parameters(thing))} if callable(thing) else {}
    if issubclass(thing, Exception):
        return {"bases": [base.__name__ for base in thing.__mro__[1:-2]]}
    call = [] if issubclass(thing, enum.Enum) else parameters(thing)
    return {"call": " ".join(call), "members": members(thing)}


def python_surface():
    surface = {}
    for path in MODULES:
        module = importlib.import_module(path)
        for name in module.__all__:
            surface[f"{path}:{name}"] = describe(getattr(module, name))
    return surface


def homes():
    """The module that defines each public name. Editors import from there, and pickles name it."""
    modules = map(importlib.import_module, MODULES)
    things = [getattr(module, name) for module in modules for name in module.__all__]
    return sorted({f"{t.__module__}:{t.__name__}" for t in things if callable(t)})


def command_surface():
    """For each command, its flags and arguments, with what each takes."""
    from fr_hpc.cli import main

    context, surface = click.Context(main), {}
    for name in main.list_commands(context):
        flags = surface[name] = {}
        arguments = 0
        for parameter in main.get_command(context, name).params:
            if isinstance(parameter, click.Argument):
                spellings = [f"argument {(arguments := arguments + 1)}"]
            else:
                spellings = parameter.opts + parameter.secondary_opts
            traits = {
                "switch": getattr(parameter, "is_flag", False),
                "many": parameter.multiple or parameter.nargs == -1,
                "required": parameter.required,
            }
            flags |= dict.fromkeys(spellings, " ".join(key for key in traits if traits[key]))
    return surface

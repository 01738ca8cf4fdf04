"""The branches of LaTeX's conditions that are printed, as in \\ifdraft ... \\else ... \\fi."""

import re

from fr_hpc.records.documents.file import LeftOut

_STEP = re.compile(
    r"""
    \\begin\{verbatim\}.*?\\end\{verbatim\} | \\verb(\W).*?\1 | \\\\ | \\iff\b
    | \\(?: (?:newif|let)\s*\\if(?P<new>[A-Za-z]+)(?:[ =]*\\if(?P<starts>true|false))?
          | if(?P<test>0|[A-Za-z]*)
          | (?P<end>else|fi)
          | (?P<switch>[A-Za-z]+)(?P<becomes>true|false)
    )(?![A-Za-z])
    """,
    re.VERBOSE | re.DOTALL,
)


def true_branches(source: str, left_out: LeftOut) -> str:
    """Of a condition that the file doesn't settle, such as \\ifx, both branches are read."""
    switches = {"true": True, "false": False, "0": False}
    kept, within, at = [], list[bool | None](), 0
    for step in _STEP.finditer(source):
        is_printed = False not in within
        kept.append(source[at : step.start()] * is_printed)
        at = step.end()
        # One with arguments, such as \ifthenelse, has no \fi.
        is_bare = step["test"] is not None and not source.startswith("{", at)
        if is_bare or step["test"] in switches:
            within.append(switches.get(step["test"]))
        elif step["end"] and within:
            left_out.count("hidden passage", (was := within.pop()) is False)
            within += [None if was is None else not was] * (step["end"] == "else")
        elif step["new"]:
            switches[step["new"]] = step["starts"] == "true"
        elif is_printed and step["switch"] in switches:
            switches[step["switch"]] = step["becomes"] == "true"
        elif is_printed:
            kept.append(step[0])
    return "".join(kept) + source[at:] * (False not in within)

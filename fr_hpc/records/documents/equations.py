"""An equation of Word, PowerPoint or MathML on one line, as in "V=(4/3)πr^3"."""

import re
from typing import Any

# By an element's name: how its parts are written. A part in brackets gets them if it is long.
_OFFICE = {
    "f": "[num]/[den]",
    "sSup": "[e]^[sup]",
    "sSub": "{e}_[sub]",
    "sSubSup": "{e}_[sub]^[sup]",
    "sPre": "_[sub]^[sup] {e}",
    "limLow": "{e}_[lim]",
    "limUpp": "{e}^[lim]",
    "func": "{fName} {e}",
    "rad": "√[e]",
    "root": "[e]^(1/[deg])",
    "stack": "{num}; {den}",
    "acc": "{e}{sign}",
    "bar": "{e}\u0305",
    "nary": "{sign}_[sub]^[sup] {e}",
    "phant": "",
}
_MATHML = {
    "mfrac": "[0]/[1]",
    "stack": "{0}; {1}",
    "msup": "[0]^[1]",
    "msub": "{0}_[1]",
    "msubsup": "{0}_[1]^[2]",
    "munder": "{0}_[1]",
    "munderover": "{0}_[1]^[2]",
    "mroot": "[0]^(1/[1])",
    "msqrt": "√[all]",
    "mfenced": "({all})",
    "mtr": "{all}; ",
    "mtd": "{all} ",
    "mphantom": "",
}
_FRACTION = re.compile(r"(?:[\w.,]++|\(.*\))/(?:[\w.,]++|\(.*\))")
_SLOT = re.compile(r"([_^]?)\[(\w+)\]|\{(\w+)\}")
_OFFICE_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
OFFICE_EQUATION = f"{_OFFICE_MATH}oMath"


def grouped(term: str) -> str:
    """In brackets, unless it is one number or name already."""
    term = term.strip()
    return term if re.fullmatch(r"[-−–+]?[\w.,]*|\([^()]*\)", term) else f"({term})"


def office_equation(element: Any) -> str:
    name = element.tag.rpartition("}")[2]
    if name == "t":
        return element.text or ""
    if name.endswith("Pr") or name in ("del", "moveFrom"):
        return ""

    def setting(key: str, default: str) -> str:
        found = element.find(f"{_OFFICE_MATH}{name}Pr/{_OFFICE_MATH}{key}")
        return default if found is None else found.get(f"{_OFFICE_MATH}val", "")

    parts = [(child.tag.rpartition("}")[2], office_equation(child)) for child in element]
    texts = [text for _, text in parts if text]
    if name == "d":
        return setting("begChr", "(") + setting("sepChr", "|").join(texts) + setting("endChr", ")")
    if name in _OFFICE:
        named = dict(parts, sign=setting("chr", "∫" if name == "nary" else "\u0302"))
        form = "root" if named.get("deg") else "stack" if setting("type", "") == "noBar" else name
        return _written(_OFFICE[form], named)
    return _joined(texts, {"m": "; ", "eqArr": "; ", "mr": ", "}.get(name, ""))


def mathml_equation(node: Any) -> str:
    """`node` is one of selectolax."""
    if not (parts := [mathml_equation(child) for child in node.iter()]):
        return str(node.text()).strip() if node.tag != "mspace" else " "
    numbered = {str(number): part for number, part in enumerate(parts)}
    name = "stack" if re.fullmatch("0[a-z]*", node.attrs.get("linethickness") or "") else node.tag
    return _written(_MATHML.get(name, "{all}"), numbered | {"all": _joined(parts, "")})


def _written(form: str, parts: dict[str, str]) -> str:
    def slot(found: re.Match[str]) -> str:
        part = parts.get(found[2] or found[3], "")
        return found[1] + grouped(part) if part and found[2] else part

    return _SLOT.sub(slot, form)


def _joined(parts: list[str], between: str) -> str:
    if between:
        return between.join(parts)
    return "".join(map(before, parts, [*parts[1:], ""]))


def before(term: str, following: str) -> str:
    """`term`, set apart from the next where they would fuse: (1/2)x, 2 1/2, x^2 3."""
    if not re.match(r"[\w(√]", following):
        return term
    if _FRACTION.fullmatch(term):
        return f"({term})"
    is_mixed = term[-1:].isdigit() and re.match(r"\d+[/^]", following)
    return term + " " * bool(is_mixed or re.search(r"[_^][-−]?\w+$", term[-20:]))

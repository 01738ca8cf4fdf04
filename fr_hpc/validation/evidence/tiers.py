"""Rows and items that hold for a range, such as "3 to 5 years", and whether the user is in it."""

import math

from fr_hpc.text.quantities import Quantity, quantities
from fr_hpc.text.terms import term_set
from fr_hpc.text.units import Unit


def own_figures(given: str, claim: str) -> list[Quantity]:
    """What the user counted of themselves, unless the claim speaks of another such count."""
    if not given:
        return []
    claimed = {(each.noun, each.number) for each in quantities(claim) if each.is_stated}
    return [
        own
        for own in quantities(given)
        if own.noun and not own.bound
        if not any(noun == own.noun and number != own.number for noun, number in claimed)
    ]


def is_for_others(unit: Unit, figures: list[Quantity]) -> bool:
    name, mark, _ = unit.text.partition(";" if unit.kind == "row" else ": ")
    if not mark or unit.kind not in ("row", "item"):
        return False
    own = [each.number for each in figures if term_set(each.noun) <= term_set(name)]
    low, high = _range(list(quantities(name)))
    return bool(own) and not any(low <= number < high for number in own)


def _range(limits: list[Quantity]) -> tuple[float, float]:
    """Someone with five and a half years is within "3 to 5"."""
    if len(limits) == 2:
        return limits[0].number, limits[1].number + 1
    bound, number = (limits[0].bound, limits[0].number) if len(limits) == 1 else ("", 0)
    if bound in (">", ">=", "over", "min"):
        return number, math.inf
    if bound in ("<", "<=", "max"):
        return -math.inf, number + (bound != "<")
    return -math.inf, math.inf

"""The models that weigh evidence, each with its own way of reading."""

from fr_hpc.registry import Registry
from fr_hpc.validation.judges.base import BaseJudge

__all__ = ["JUDGES", "BaseJudge"]

JUDGES = Registry("frhpc.judges", "judge", BaseJudge)

"""What `frhpc check` found. Tasks add findings of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec

from fr_hpc.runs.explaining import explain


class Finding(msgspec.Struct):
    subject: str
    status: Literal["ok", "problem", "skipped"]
    detail: str  # of a problem, with its fix


class Forecast(msgspec.Struct):
    records: int
    workers: int
    hours: float  # once all the workers are running
    worker_hours: float
    gpu_hours: float


class Report(msgspec.Struct):
    ok: bool = True
    node: str | None = None
    findings: list[Finding] = []
    startup_s: dict[str, float] = {}
    records_per_s: float | None = None  # of one worker
    forecast: Forecast | None = None
    logs: str | None = None  # the folder, which is kept only after a problem
    variant: str | None = None  # of a sweep whose variants use different models
    other_variants: list["Report"] = []  # `ok` covers them too

    def passed(self, subject: str, detail: str) -> None:
        self.findings.append(Finding(subject, "ok", detail))

    def failed(self, subject: str, detail: str) -> None:
        self.findings.append(Finding(subject, "problem", detail))
        self.ok = False

    def skipped(self, subject: str, detail: str) -> None:
        self.findings.append(Finding(subject, "skipped", detail))

    def has_problem(self, *subjects: str) -> bool:
        return any(f.status == "problem" and f.subject in subjects for f in self.findings)

    @contextmanager
    def trying(self, subject: str) -> Iterator[None]:
        """An error in the block is one more problem, and the check goes on."""
        try:
            yield
        except Exception as error:  # a user's task or a model's library may raise anything
            self.failed(subject, explain(error))

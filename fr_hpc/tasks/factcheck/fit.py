"""Which judge a job has, to tell whether a fit from `frhpc calibrate` is made for it."""

from fr_hpc.errors import UsageError
from fr_hpc.models import weights
from fr_hpc.runs.job import Job
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.versions import pinned_versions
from fr_hpc.tasks.factcheck.judging import Judging
from fr_hpc.tasks.factcheck.options import read_options


def judge_models(job: Job) -> dict[str, str]:
    """Each judge's weights, or its server's model, by its name. Empty where none is named."""
    options = read_options(job)
    installed = Judging(job, options).installed

    def model(name: str) -> str:
        if name in installed:
            return ", ".join(installed[name].weights())
        if name in job.servers:
            return job.servers[name].model or ""
        return options.providers[name].identity()["model"] or ""

    return {name: model(name) for name in options.judges}


def judging_run(run: Run) -> Run:
    """A sweep's variant may only have derived its verdicts from another's evidence."""
    other = run.job.is_light and run.manifest.reuses
    return Run.open(run.path / other) if other else run


def judge_models_of(run: Run) -> dict[str, str]:
    return judge_models(judging_run(run).job)


def names_for_other_judges(earlier: Run, job: Job) -> dict[str, str]:
    """New names for those of that run's judges which go by the name of another in this job."""
    ours, renamed = judge_models(job), {}
    for name, model in judge_models_of(earlier).items():
        is_retrained = (was := weights_version(earlier, model)) and was != weights.version(model)
        if name in ours and (ours[name] != model or is_retrained):
            renamed[name] = f"{name} ({earlier.path.name})"
    return renamed


def require_one_judge(run: Run) -> None:
    if run.job.only:
        raise UsageError(
            f"A fit is for one judge, and {run.path} has the claims of {run.job.reuse} too. "
            "Submit it with --reuse and without --only."
        )


def weights_version(run: Run, model: str) -> str | None:
    """As they were for the run. Their folder may have been trained again since."""
    return pinned_versions(run).get(f"the weights of {model}")

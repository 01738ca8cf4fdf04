"""Hold planned runs against the site's limits, before anything is written or submitted."""

from collections.abc import Iterable

from fr_hpc.errors import SchedulerError
from fr_hpc.runs.job import Job
from fr_hpc.runs.submit.planning import RunPlan
from fr_hpc.schedulers import Scheduler


def require_places(scheduler: Scheduler, plans: Iterable[RunPlan]) -> None:
    # A run that waits for another can begin with its gather job alone.
    needed = sum(1 if plan.needs and not scheduler.site.queued_rounds else 2 for plan in plans)
    if (places := scheduler.places()) is not None and places < needed:
        raise SchedulerError(
            f"The job needs {needed} places in the queue, and the site's cap on your jobs "
            f"leaves {places}. Wait for your other jobs, split a sweep, or lower the site "
            "profile's `queued_rounds`."
        )


def fit_to_site(scheduler: Scheduler, jobs: Iterable[Job]) -> list[str]:
    """What had to be changed, in sentences. Raises SettingsError if a job could never start."""
    remarks = []
    for job in jobs:
        for light in (job.is_light, True):
            remarks += scheduler.fit(job.resources, light)[1]
        wanted, most, places = job.resources.workers, scheduler.max_array, scheduler.places()
        if wanted > most:
            why = "An array here holds" if places is None else "The site's limits leave room for"
            remarks.append(f"{why} at most {most} worker{'s' * (most > 1)}, for all the slices.")
        if places == 2 and scheduler.runs_to_come == 1:
            remarks.append(
                "You may queue only two more jobs, and a later round needs three places. If the "
                "run stops for that, `frhpc resume` carries on."
            )
    return list(dict.fromkeys(remarks))

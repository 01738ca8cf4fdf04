"""From a job file to runs in the scheduler's queue."""

"""What the stand-in LSF says of its site, and why it holds a job back.

With `openlava` the replies are shaped as volclava 2.2's are; otherwise as IBM's manual has them.
"""

import re

HOST_MB, HOST_SLOTS, HOST_GPUS = 64000, 16, 4
GPU_MODELS = ("NVIDIAH10080GBHBM3", "NVIDIAA100_SXM4_80GB", "NVIDIAA100_PCIE_40GB")
RUN_LIMITS_MIN = {"short": 60}
MB_IN = {"KB": 1 / 1024, "MB": 1, "GB": 1024, "TB": 1024**2}


def answers(config):
    """The reply to each question that it takes. Any other gets a usage message and status 255."""
    openlava = config["openlava"]
    parameters = {
        "DEFAULT_QUEUE": "normal",
        "MAX_JOB_ARRAY_SIZE": config["max_array"],
        "RESOURCE_RESERVE_PER_TASK": "Y" if config["per_task"] else "N",
    }
    name = "volclava project 2.2" if openlava else "IBM Spectrum LSF Standard 10.1.0.14"
    replies = {
        "lsid": f"{name}, Dec 25 2026\n\nMy cluster name is demo\nMy master name is node1\n",
        "bparams -l" if openlava else "bparams -a": "".join(
            f"\nWhat it is for:\n    {key} = {value}\n" for key, value in parameters.items()
        ),
        "bqueues -w": "QUEUE_NAME      PRIO STATUS          MAX JL/U JL/P JL/H NJOBS  PEND\n",
        "bhosts -w": "HOST_NAME   STATUS   JL/U    MAX  NJOBS    RUN  SSUSP  USUSP    RSV\n"
        f"node1       ok          -     {HOST_SLOTS}      0      0      0      0      0\n",
        "lshosts -w": "HOST_NAME   type    model  cpuf ncpus maxmem maxswp server RESOURCES\n"
        f"node1     X86_64 Intel_E5  12.5     8  {HOST_MB / 1024}G      -    Yes (mg)\n",
    }
    for queue in config["queues"]:
        replies["bqueues -w"] += f"{queue:15}  30  Open:Active       -    -    -    -     0     0\n"
        limits = "" if openlava else "DEFAULT LIMITS:\n RUNLIMIT\n 10.0 min\n\n"
        if queue in RUN_LIMITS_MIN:
            limits += "" if openlava else "MAXIMUM LIMITS:\n"
            limits += f" RUNLIMIT                \n {RUN_LIMITS_MIN[queue]}.0 min                \n"
        replies[f"bqueues -l {queue}"] = f"\nQUEUE: {queue}\n\n{limits}\nSCHEDULING PARAMETERS\n"
    if not openlava:
        replies["lshosts -gpu -w"] = "HOST_NAME  gpu_id  gpu_model  gpu_driver  gpu_factor\n"
        for number, model in enumerate(GPU_MODELS):
            host = "" if number else "node1"
            replies["lshosts -gpu -w"] += f"{host:10} {number:6} {model} 580.65.06  9.0\n"
    return replies


def gpus_of(options, config):
    count = re.match(r"num=(\d+)(/host)?", options.get("-gpu", "num=0"))
    return int(count[1]) * (int(options.get("-n", 1)) if config["per_task"] and not count[2] else 1)


def reserved_mb(options, config):
    size = re.search(r"rusage\[[^]]*\bmem=(\d+)([KMGT]B)?", options.get("-R", ""))
    slots = int(options.get("-n", 1)) if config["per_task"] else 1
    return slots * int(size[1]) * MB_IN[size[2] or config["memory_unit"]] if size else 0


def lasting_hindrance(options, config):
    """LSF accepts such a job, and it pends for ever."""
    model = re.search(r"gmodel=(\w+)", options.get("-gpu", ""))
    if reserved_mb(options, config) > HOST_MB:
        return "Job requirements for reserving resource (mem) not satisfied: 1 host;"
    if int(options.get("-n", 1)) > HOST_SLOTS:
        return "Not enough processors to meet the job's spanning requirement: 1 host;"
    if gpus_of(options, config) > HOST_GPUS or (model and model[1] not in GPU_MODELS):
        return "Job's requirements for resource reservation not satisfied (ngpus_physical);"
    return ""

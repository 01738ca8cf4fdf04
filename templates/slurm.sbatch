#!/bin/bash
#SBATCH --job-name={{ job.name }}
{% if job.array %}
#SBATCH --array=1-{{ job.array }}{{ "%" ~ site.throttle if site.throttle else "" }}
{% endif %}
{% for option, value in [("partition", queue), ("account", site.account), ("qos", site.qos)] if value %}
#SBATCH --{{ option }}={{ value }}
{% endfor %}
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task={{ request.cpu_count }}
#SBATCH --mem={{ request.memory_mb }}M
{% if request.gpus %}
#SBATCH --gres=gpu:{{ site.gpu_type ~ ":" if site.gpu_type else "" }}{{ request.gpus }}
{% endif %}
#SBATCH --time={{ request.time_min }}
{% if request.warning_s and not job.light %}
#SBATCH --signal=B:USR1@{{ request.warning_s }}
{% endif %}
#SBATCH --requeue
#SBATCH --output={{ output }}
#SBATCH --open-mode=append
{## The profile's directives are merged into the lines above. #}
# By hand: sbatch THIS_FILE

{% if job.array %}
export FRHPC_JOB="$SLURM_ARRAY_JOB_ID" FRHPC_INDEX="$SLURM_ARRAY_TASK_ID"
{% else %}
export FRHPC_JOB="$SLURM_JOB_ID" FRHPC_INDEX=0
{% endif %}
{% include "threads.sh" %}
{% include "body.sh" %}

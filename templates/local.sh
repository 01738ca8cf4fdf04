#!/usr/bin/env bash
# {{ job.name }}, on this machine. By hand: bash THIS_FILE

export FRHPC_JOB="${FRHPC_JOB:-0}" FRHPC_INDEX="${FRHPC_INDEX:-{{ 1 if job.array else 0 }}}"
{% include "body.sh" %}

{## The end of every script: the log, the site's set-up, and the one command. #}
{% if job.array %}
exec >>{{ log_stem | quote }}-"$FRHPC_INDEX".log 2>&1
{% else %}
exec >>{{ log_stem | quote }}.log 2>&1
{% endif %}
cd {{ folder | quote }} || exit
{% for name in site.modules %}
module load {{ name | quote }} || exit
{% endfor %}
{% for line in site.setup %}
{{ line }}
{% endfor %}
{% for name, value in job.variables.items() %}
export {{ name }}={{ value | quote }}
{% endfor %}

# With exec, the scheduler's signals reach the command itself.
exec {{ job.command | map("quote") | join(" ") }}

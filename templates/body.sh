{## The end of every script: the log, the site's set-up, and the one command. #}
{% if job.array %}
exec >>{{ log_stem | quote }}-"$FRHPC_INDEX".log 2>&1
{% else %}
exec >>{{ log_stem | quote }}.log 2>&1
{% endif %}
{% if site.modules %}
{## `module` is a shell function, which a job submitted from another shell doesn't inherit. #}
# shellcheck source=/dev/null
command -v module >/dev/null || source /etc/profile
{% endif %}
{% for name in site.modules %}
module load {{ name | quote }} || exit
{% endfor %}
{% for line in site.setup %}
{{ line }}
{% endfor %}
cd {{ folder | quote }} || exit
{% for name, value in job.variables.items() %}
export {{ name }}={{ value | quote }}
{% endfor %}

{% for line in job.comments %}
{{ line | comment }}
{% endfor %}
# With exec, the scheduler's signals reach the command itself.
exec {{ job.command | map("quote") | join(" ") }}

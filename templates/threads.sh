{## Numeric libraries would otherwise start a thread for every core of the node. #}
export{% for name in thread_variables %} {{ name }}={{ request.cpu_count }}{% endfor +%}

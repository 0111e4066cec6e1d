{#- Fails if two rows of `model` agree in all of `columns`, where null equals null. An empty list allows one row.
    It returns only counts, so that stored failures hold no patient data. -#}
{% test unique_grain(model, columns) %}
    select count(*) as row_count
    from {{ model }}
    {% if columns %}group by {{ columns | join(', ') }}{% endif %}
    having count(*) > 1
{% endtest %}

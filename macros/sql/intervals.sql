{#- An interval of time is the columns from_us, which it includes, and until_us, which it does not. -#}

{#- The until_us of an interval that nothing ends. No time plus a delay reaches it. -#}
{% macro get_unbounded_us() -%}
    {{ return(3 * lab_impute.get_max_time_us()) }}
{%- endmacro %}


{#- The column until_us, for rows that each hold from their from_us until the next row of the same `keys`. -#}
{% macro get_state_end(keys) -%}
    lead(from_us, 1, {{ lab_impute.get_unbounded_us() }}) over (partition by {{ keys }} order by from_us) as until_us
{%- endmacro %}


{#- A query that merges the intervals of `relation` that overlap or touch, and have the same `key_columns`.

    Returns those columns, from_us, until_us and `aggregates`, an optional select list over the merged rows. -#}
{% macro merge_intervals(relation, key_columns, aggregates=none) -%}
    {%- set keys = key_columns | join(', ') -%}
    select {{ keys }}, {{ aggregates ~ ', ' if aggregates }}min(from_us) as from_us, max(until_us) as until_us
    from (
        select *, count_if(is_start) over (partition by {{ keys }} order by from_us) as interval_index
        from (
            select
                *,
                from_us > max(until_us) over (
                    partition by {{ keys }} order by from_us rows between unbounded preceding and 1 preceding
                ) is not false as is_start
            from {{ relation }}
        )
    )
    group by {{ keys }}, interval_index
{%- endmacro %}


{#- A query for the rows of `relation`, each cut to the times at which `other_relation` has an interval with the same
    `key_columns`. A row that meets several intervals is repeated. -#}
{% macro intersect_intervals(relation, other_relation, key_columns) -%}
    select
        intervals.* replace (
            greatest(intervals.from_us, other_intervals.from_us) as from_us,
            least(intervals.until_us, other_intervals.until_us) as until_us
        )
    from {{ relation }} as intervals
    inner join ({{ lab_impute.merge_intervals(other_relation, key_columns) }}) as other_intervals
        using ({{ key_columns | join(', ') }})
    where intervals.from_us < other_intervals.until_us and other_intervals.from_us < intervals.until_us
{%- endmacro %}

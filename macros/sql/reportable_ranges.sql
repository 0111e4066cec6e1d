{#- A query for series_id, analyte_id, min_reportable and max_reportable: the censoring limits that apply to each series,
    which are its own and the cohort's. It reads the CTEs `measurements` and `collections`. -#}
{% macro select_reportable_ranges() -%}
    select
        series_id,
        analyte_id,
        max(censoring_limit) filter (where qualifier = '<') as min_reportable,
        min(censoring_limit) filter (where qualifier = '>') as max_reportable
    from (
        select series_id, analyte_id, qualifier, value as censoring_limit from measurements
        where qualifier is not null
        union all by name
        select series_id, cohort_limits.*
        from {{ ref('int_lab_impute__censoring_limits') }} as cohort_limits
        cross join (select distinct series_id from collections)
    )
    group by series_id, analyte_id
{%- endmacro %}

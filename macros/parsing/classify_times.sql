{#- Properties of a time that only the rest of its column can show. -#}

{#- Whether collected_at, of SQL type `type` in the relation `input`, is an elapsed time such as 47:05. Stops the run
    if every value is under 24 hours, since those could be times of day. -#}
{% macro has_elapsed_times(input, type) -%}
    {%- if type not in ('VARCHAR', 'TIME') or lab_impute.get_setting('time_unit') %}{{ return(type == 'INTERVAL') }}{% endif -%}
    {%- set seconds = lab_impute.parse_elapsed_seconds('collected_at::varchar') -%}
    {#- A sample shows a column's format, and saves matching a pattern against every row. -#}
    {%- set sample = '(select collected_at from ' ~ input ~ ' where collected_at is not null limit 1000)' -%}
    {%- if not lab_impute.fetch_rows('select 1 from ' ~ sample ~ ' having 2 * count(' ~ seconds ~ ') > count(*)') -%}
        {{ return(false) }}
    {%- endif -%}
    {%- if not lab_impute.fetch_rows('select 1 from ' ~ input ~ ' where ' ~ seconds ~ ' not between 0 and 86399 limit 1') -%}
        {%- do lab_impute.raise_run_error(
            'The times in collected_at have no dates. '
            ~ 'If they are hours and minutes since a start, set lab_impute_time_unit: hours. '
            ~ 'If they are times of day, map collected_at to the date and collected_time to them in lab_impute_columns.'
        ) -%}
    {%- endif -%}
    {{ return(true) }}
{%- endmacro %}


{#- Whether a time of `column`, in the relation `input`, may meet `condition`. False only where that is certain and
    cheap to know, so that a small typed input skips the classifiers, which take longer to plan than to run.

    type        the SQL type of `column`
    is_elapsed  as for parse_times
    condition   SQL on `source_time` -#}
{% macro may_have_time(input, column, type, is_elapsed, condition) -%}
    {#- Beyond this many rows, planning is a small part of the model's time. -#}
    {%- set max_row_count = 10000 -%}
    {%- if not lab_impute.is_timestamp_type(type) -%}
        {{ return(not (is_elapsed or lab_impute.get_setting('time_unit'))) }}
    {%- endif -%}
    {%- set sample = '(select ' ~ column ~ ' as raw_time from ' ~ input ~ ' limit ' ~ max_row_count ~ ')' -%}
    {{ return(not lab_impute.fetch_rows(
        'select 1 from (' ~ lab_impute.parse_times(sample, type) ~ ')'
        ~ ' having count(*) < ' ~ max_row_count ~ ' and bool_or(' ~ condition ~ ') is not true'
    )) }}
{%- endmacro %}


{#- SQL for whether `timestamp` lies on a date that systems use as their epoch, or for "unknown" or "never". -#}
{% macro is_placeholder_date(timestamp) -%}
    (
        {{ timestamp }} < '1880-01-01' or {{ timestamp }} >= '9000-01-01' or {{ timestamp }}::date in (
            '1899-12-30', '1899-12-31', '1900-01-01', '1901-01-01', '1904-01-01', '1960-01-01', '1969-12-31',
            '1970-01-01', '2079-06-06', '2099-01-01', '2099-12-31', '2999-01-01', '2999-12-31', '3000-01-01', '4712-12-31'
        )
    )
{%- endmacro %}


{#- A placeholder date within this many days of the results is real. De-identified data is often shifted to start on
    such a date, and few encounters last over a year. -#}
{% macro get_placeholder_margin_days() -%}
    {{ return(365) }}
{%- endmacro %}


{#- Classifies each patient's times that lie on a placeholder date. Such a time is real if the cohort's median time is
    within get_placeholder_margin_days of it, or else from when the patient has another time near it.

    relation          raw_patient_id, `column` and available_us
    column            the name of a naive timestamp column
    stored_median_us  the stored model's median time, or none to take that of `relation`

    Returns raw_patient_id, placeholder_time, is_placeholder, and confirmed_us: when the first time near it became
    available, if that is what makes it real. -#}
{% macro classify_placeholder_times(relation, column, stored_median_us) -%}
    {#- Times within a month of each other can belong to one episode of care. -#}
    {%- set max_neighbor_days = 30 -%}
    with candidate_times as (
        select distinct raw_patient_id, {{ column }} as placeholder_time
        from {{ relation }}
        where {{ lab_impute.is_placeholder_date(column) }}
    ),

    other_times as (
        select raw_patient_id, {{ column }} as other_time, available_us
        from {{ relation }}
        where not {{ lab_impute.is_placeholder_date(column) }} and exists (select 1 from candidate_times)
    ),

    cohort as (
        select
            {% if stored_median_us is not none %}
                make_timestamp({{ stored_median_us }}::bigint)
            {% else %}
                coalesce(
                    (select quantile_disc(other_time, 0.5) from other_times),
                    (select min(placeholder_time) from candidate_times having count(distinct placeholder_time::time) > 1)
                )
            {% endif %} as median_time
    )

    select
        candidate_times.raw_patient_id,
        placeholder_time,
        min(available_us) as confirmed_us,
        confirmed_us is null as is_placeholder
    from candidate_times
    left join other_times
        on
            candidate_times.raw_patient_id = other_times.raw_patient_id
            and abs(date_diff('day', placeholder_time, other_time)) <= {{ max_neighbor_days }}
    cross join cohort
    where coalesce(abs(date_diff('day', placeholder_time, median_time)) > {{ lab_impute.get_placeholder_margin_days() }}, true)
    group by candidate_times.raw_patient_id, placeholder_time
{%- endmacro %}


{#- A join condition on raw_patient_id and raw_encounter_id, between the relations named `left` and `right`. -#}
{% macro is_same_encounter(left, right) -%}
    {{ left }}.raw_patient_id = {{ right }}.raw_patient_id
    and {{ left }}.raw_encounter_id is not distinct from {{ right }}.raw_encounter_id
{%- endmacro %}

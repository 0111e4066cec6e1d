{#- Tells a midnight that stands for a date from a real one. A specimen can be collected at midnight, and hourly bins
    put one time in 24 there. The cohort's convention is one of:

    dates  Midnight is by far the input's most frequent time of day, so every midnight is a date.
    mixed  A midnight is a date if most of its encounter's times that are known by then are midnights.
    times  As for mixed, except that an encounter's first midnight is real. That needs evidence: the input has
           several patients, and no encounter of several times has mostly midnights. -#}

{#- Classifies the midnights of one column.

    relation           raw_patient_id, raw_encounter_id and the columns of the next two arguments
    column             the name of a naive timestamp column
    known_time         SQL for when a row's time becomes evidence, on the same clock. It is at least `column`.
    stored_convention  the stored model's, or none to decide it from `relation`

    Returns raw_patient_id, raw_encounter_id, midnight, is_date_only and the cohort's `convention`. -#}
{% macro classify_midnights(relation, column, known_time, stored_convention) -%}
    {#- A round hour of morning draws can be twice as frequent as any other time, but hardly three times. -#}
    {%- set min_frequency_ratio = 3 -%}
    with encounters_with_midnight as (
        select distinct raw_patient_id, raw_encounter_id from {{ relation }} where {{ column }}::time = '00:00'
    ),

    encounter_times as (
        select
            raw_patient_id,
            raw_encounter_id,
            {{ column }} as source_time,
            source_time::time = '00:00' as is_midnight,
            min({{ known_time }}) as known_time
        from {{ relation }} as times
        semi join encounters_with_midnight on {{ lab_impute.is_same_encounter('times', 'encounters_with_midnight') }}
        where {{ column }} is not null
        group by all
    ),

    running_counts as (
        select
            *,
            count_if(is_midnight) over known_times as midnight_count,
            2 * midnight_count > count(*) over known_times as has_majority
        from encounter_times
        window known_times as (partition by raw_patient_id, raw_encounter_id order by known_time)
    ),

    {% if stored_convention %}
        cohort as (
            select {{ lab_impute.quote_literal(stored_convention) }} as convention
        )
        {% set is_first_midnight_real = "convention = 'times'" %}
    {% else %}
        time_of_day_counts as (
            select {{ column }}::time as time_of_day, count(*) as time_count
            from {{ relation }}
            where {{ column }} is not null and exists (select 1 from encounters_with_midnight)
            group by all
        ),

        encounters_with_dates as (
            select raw_patient_id
            from encounter_times
            group by raw_patient_id, raw_encounter_id
            having count(*) > 1 and 2 * count_if(is_midnight) > count(*)
        ),

        dominance as (
            select
                max(time_count) filter (where time_of_day = '00:00') >= greatest(
                    {{ lab_impute.get_min_midnight_count() }},
                    {{ min_frequency_ratio }} * max(time_count) filter (where time_of_day != '00:00')
                ) as is_midnight_dominant
            from time_of_day_counts
        ),

        cohort as (
            select
                *,
                case
                    when is_midnight_dominant then 'dates'
                    when min_patient_id != max_patient_id and min_id_with_dates is null then 'times'
                    else 'mixed'
                end as convention
            from dominance
            cross join (select min(raw_patient_id) as min_patient_id, max(raw_patient_id) as max_patient_id from {{ relation }})
            cross join (
                select min(raw_patient_id) as min_id_with_dates, max(raw_patient_id) as max_id_with_dates
                from encounters_with_dates
            )
        )
        {# Only other patients are evidence, or a patient's later results would change their first features. #}
        {% set is_first_midnight_real %}
            min_patient_id != max_patient_id
            and (raw_patient_id != min_id_with_dates or raw_patient_id != max_id_with_dates) is not true
        {% endset %}
    {% endif %}

    select
        raw_patient_id,
        raw_encounter_id,
        source_time as midnight,
        convention = 'dates' or (has_majority and (midnight_count > 1 or not ({{ is_first_midnight_real }})))
            as is_date_only,
        convention
    from running_counts
    cross join cohort
    where is_midnight
{%- endmacro %}


{#- Fewer midnights than this can be chance, whatever fraction of a column they are. -#}
{% macro get_min_midnight_count() -%}
    {{ return(10) }}
{%- endmacro %}

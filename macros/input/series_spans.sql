{#- A query for the series that get grid steps and regular prediction times.

    Returns series_id, patient_id, encounter_id and, in microseconds:
    first_us, last_us     the series' first and last collection
    started_us, ended_us  its encounter's start and end; null where unknown -#}
{% macro select_series_spans() -%}
    {%- set has_encounters = lab_impute.has_path_or_model('encounters') -%}
    select
        series_id,
        series.patient_id,
        series.encounter_id,
        first_us,
        last_us,
        {{ 'started_us, ended_us' if has_encounters else 'null::bigint as started_us, null::bigint as ended_us' }}
    from {{ ref('int_lab_impute__series') }} as series
    inner join (
        select series_id, min(collected_us) as first_us, max(collected_us) as last_us
        from {{ ref('int_lab_impute__collections') }}
        group by series_id
    ) using (series_id)
    {% if has_encounters %}
        left join {{ ref('int_lab_impute__encounters') }} as encounters
            on series.patient_id = encounters.patient_id and series.encounter_id is not distinct from encounters.encounter_id
        {#- Omit the series of results that lie outside all of a patient's encounters: it may span years. #}
        where
            series.encounter_id is not null or encounters.patient_id is not null
            or series.patient_id not in (select patient_id from {{ ref('int_lab_impute__encounters') }})
    {% endif %}
{%- endmacro %}


{#- How long before an encounter's start a result without an encounter_id is assigned to it. A day covers the
    emergency department, whose results often have no encounter_id. -#}
{% macro get_encounter_lookback_us() -%}
    {{ return(lab_impute.convert_hours_to_us(24)) }}
{%- endmacro %}


{#- A query for the rows of int_lab_impute__parsed_times that are not rejected, with their ids as text. -#}
{% macro select_valid_times() -%}
    select
        raw_time_id,
        {{ lab_impute.cast_id_to_text('raw_patient_id') }} as patient_text,
        {{ lab_impute.cast_id_to_text('raw_encounter_id') if lab_impute.get_setting('series') == 'encounter' else 'null::varchar' }}
            as encounter_text,
        collected_us,
        available_us,
        is_release_stated,
        is_date_only
    from {{ ref('int_lab_impute__parsed_times') }}
    where reason_code is null
{%- endmacro %}

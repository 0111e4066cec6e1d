-- Parses and validates the encounters table, and gives its ids the types that they have in the results.

{{ config(enabled=lab_impute.has_path_or_model('encounters')) }}

{% if lab_impute.has_path_or_model('encounters') %}
    {% set column_types = lab_impute.get_auxiliary_columns('encounters', ['patient_id', 'started_at']) %}
    {% set encounters_input = lab_impute.get_auxiliary_input('encounters') %}
{% endif %}
{% set result_times = ref('int_lab_impute__parsed_times') %}
{% set is_series_per_encounter = lab_impute.get_setting('series') == 'encounter' %}
{% set encounters_have_ids = is_series_per_encounter and column_types and 'encounter_id' in column_types %}
{% set results_have_ids = is_series_per_encounter and lab_impute.has_non_null_value(result_times, 'raw_encounter_id') %}
{% set result_id_type = lab_impute.get_column_types(result_times).get('raw_encounter_id') %}
{% set var_name = lab_impute.get_auxiliary_var('encounters') %}
{% set stored_end_dates = lab_impute.get_stored_conventions().get('are_end_midnights_dates') %}
{% set day_us = lab_impute.convert_hours_to_us(24) %}
{% set placeholder_margin_us = day_us * lab_impute.get_placeholder_margin_days() %}

with raw_encounters as (
    select distinct
        {{ lab_impute.cast_id_to_text('patient_id') }} as patient_text,
        {{ 'encounter_id' if encounters_have_ids else 'null::varchar' }} as raw_encounter_id,
        {{ lab_impute.cast_id_to_text('raw_encounter_id') }} as encounter_text,
        -- Both columns are parsed together as text, so that either can show the order of day and month.
        {% for column in ['started_at', 'ended_at'] %}
            {% if column_types and column in column_types and lab_impute.has_non_null_value(encounters_input, column) %}
                {% do lab_impute.check_auxiliary_time_type('encounters', column, column_types[column]) %}
                nullif(regexp_replace({{ column }}::varchar, '^-?(nan|inf|infinity)$', ''), '') as {{ column }}_text,
            {% else %}
                null::varchar as {{ column }}_text,
            {% endif %}
        {% endfor %}
        patient_text is null as is_patient_missing
    from {{ encounters_input }}
),

distinct_raw_times as (
    select distinct unnest([started_at_text, ended_at_text]) as raw_time from raw_encounters
),

parsed_times as (
    {{ lab_impute.parse_auxiliary_times(
        '(select raw_time from distinct_raw_times where raw_time is not null)', 'VARCHAR'
    ) }}
),

result_spans as (
    select
        raw_patient_id as patient_id,
        raw_encounter_id as result_encounter_id,
        {{ lab_impute.cast_id_to_text('raw_patient_id') }} as patient_text,
        {{ lab_impute.cast_id_to_text('raw_encounter_id') }} as encounter_text,
        min(collected_us) as first_us,
        max(collected_us) as last_us
    from {{ lab_impute.unify_id_spellings(result_times) }} as result_times
    where reason_code is null
    group by all
),

-- A date such as 9999-12-31 means "not yet", unless the results lie near it too.
classified_times as (
    select
        parsed_times.*,
        ({{ lab_impute.is_placeholder_date('source_time') }} and time_us not between min_real_us and max_real_us)
        is true as is_placeholder
    from parsed_times
    cross join (
        select
            min(first_us) - {{ placeholder_margin_us }} as min_real_us,
            max(last_us) + {{ placeholder_margin_us }} as max_real_us
        from result_spans
    )
),

parsed_encounters as (
    select
        raw_encounters.*,
        (started_at_text is not null and started.time_us is null)
        or (ended_at_text is not null and ended.time_us is null) as has_invalid_time,
        if(started.is_placeholder, null, started.time_us) as started_us,
        if(ended.is_placeholder, null, ended.source_time) as source_end_time,
        if(ended.is_placeholder, null, ended.time_us) as stated_end_us,
        -- From one midnight to another is a whole number of days, which may be meant exactly.
        source_end_time::time = '00:00' and started.source_time::time != '00:00' as is_only_end_midnight,
        ended.is_date_only as is_end_date_only
    from raw_encounters
    left join classified_times as started on started_at_text = started.raw_time
    left join classified_times as ended on ended_at_text = ended.raw_time
),

-- An encounter that ends on a date lasts through that day.
bounded_encounters as (
    select
        *,
        coalesce(
            {{ 'null' if stored_end_dates is none else stored_end_dates }},
            count(*) filter (where is_only_end_midnight) over ()
            >= greatest({{ lab_impute.get_min_midnight_count() }}, count(source_end_time) over () / 2)
        ) as are_midnights_dates,
        if(
            is_end_date_only or (is_only_end_midnight and (are_midnights_dates or stated_end_us < started_us)),
            {{ lab_impute.convert_us_to_utc('epoch_us(source_end_time) + ' ~ day_us) }},
            stated_end_us
        ) as ended_us,
        (ended_us < started_us) is true as is_reversed
    from parsed_encounters
),

-- With a series per patient, `encounter_text` is null and all of a patient's encounters merge into one.
merged_encounters as (
    select
        patient_text,
        encounter_text,
        min(raw_encounter_id) as raw_encounter_id,
        min(started_us) as started_us,
        if(bool_or(ended_us is null or is_reversed), null, max(ended_us)) as ended_us,
        bool_or(is_reversed) as is_reversed,
        any_value(are_midnights_dates) as are_midnights_dates,
        {{ is_series_per_encounter }}
        and count(distinct [bounded_encounters.started_us, bounded_encounters.ended_us]) > 1
            as has_conflicting_times
    from bounded_encounters
    group by patient_text, encounter_text
),

validation as (
    select
        case
            when {{ true if flags.EMPTY else false }} then null
            when bool_or(is_patient_missing or has_invalid_time)
                then
                    'An encounter lacks a patient_id, or has a started_at or ended_at that is not written like a '
                    || 'collected_at. Correct such rows in {{ var_name }}, which has '
                    || count(*) filter (where is_patient_missing or has_invalid_time) || '.'
            when count(started_us) = 0 then 'No encounter has a started_at. Fill that column in {{ var_name }}.'
            when 2 * count(*) filter (where is_reversed) > count(ended_us)
                then
                    format(
                        '{:,} of {:,} encounters end before they start. ',
                        count(*) filter (where is_reversed), count(ended_us)
                    ) || 'Check that started_at and ended_at are not swapped in {{ var_name }}.'
            when (select bool_or(has_conflicting_times) from merged_encounters)
                then
                    'Two rows of one encounter have different times. '
                    || 'Give one row for each patient_id and encounter_id in {{ var_name }}.'
            when
                exists (select 1 from result_spans) and not exists (
                    select 1 from result_spans
                    inner join merged_encounters using (patient_text{{ ', encounter_text' if results_have_ids }})
                )
                then
                    'No encounter belongs to any series. Check that {{ var_name }} has '
                    || if({{ results_have_ids }}, 'patient_id and encounter_id', 'patient_id')
                    || ', written as in the results.'
        end as error_message
    from bounded_encounters
),

patients as (
    select distinct patient_id, patient_text from result_spans
)

select
    patients.patient_id,
    {% if results_have_ids %}
        coalesce(result_encounter_id, try_cast(encounter_text as {{ result_id_type }})) as encounter_id,
    {% else %}
        raw_encounter_id as encounter_id,
    {% endif %}
    started_us,
    ended_us,
    is_reversed,
    are_midnights_dates
from validation
left join (merged_encounters inner join patients using (patient_text)) on true
-- The results may write the id 11 as 11.0.
left join result_spans using (patient_text, encounter_text)
where
    if(
        error_message is null,
        -- An id that the results' type cannot hold exactly matches no result.
        patients.patient_id is not null
        and {{ lab_impute.cast_id_to_text('encounter_id') }} is not distinct from encounter_text,
        {{ lab_impute.raise_sql_error('error_message') }}
    )

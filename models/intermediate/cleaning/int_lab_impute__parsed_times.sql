-- Parses each distinct patient, encounter and times of the input into when the specimen was collected and when its
-- results became available, or rejects it.

{% set input = ref('stg_lab_impute__input') %}
{% set stored = lab_impute.get_stored_conventions() %}
{% set column_types = lab_impute.get_column_types(input) %}
{% set collected_type = column_types.get('collected_at', 'TIMESTAMP') %}
{% set available_type = column_types.get('available_at', 'TIMESTAMP') %}
{% set is_elapsed = lab_impute.has_elapsed_times(input, collected_type) %}
{% set has_times_of_day = not is_elapsed and not lab_impute.get_setting('time_unit')
    and lab_impute.has_non_null_value(input, 'collected_time') %}
{% set has_zone_setting = lab_impute.get_setting('time_zone') is not none %}
{% set day_us = lab_impute.convert_hours_to_us(24) %}
{% set delay_us = lab_impute.convert_hours_to_us(lab_impute.get_setting('release_delay_hours')) %}
{% set is_midnight = "source_time::time = '00:00'" %}
{% set detects_collection_dates = has_times_of_day
    or lab_impute.may_have_time(input, 'collected_at', collected_type, is_elapsed, is_midnight) %}
{% set detects_release_dates =
    lab_impute.may_have_time(input, 'available_at', available_type, is_elapsed, is_midnight) %}
{% set detects_placeholders = lab_impute.may_have_time(
    input, 'collected_at', collected_type, is_elapsed, lab_impute.is_placeholder_date('source_time')
) %}
{# Times of one SQL type other than text either all have a zone or all lack one. #}
{% set checks_zones = not has_zone_setting
    and (has_times_of_day or collected_type == 'VARCHAR' or available_type != collected_type) %}

with distinct_raw_times as (
    select
        {{ lab_impute.alias_raw_columns(lab_impute.get_time_key_columns()) }},
        count(*) as input_row_count,
        bool_or(reader_reason_code is null and analyte is not null) as has_valid_row,
        bool_or(reader_reason_code is null and analyte is not null and {{ lab_impute.rank_status('status') }} > 0)
            as has_result
    from ({{ lab_impute.select_included_rows() }}) as input
    group by all
),

-- Columns of one type are parsed together, so that either can show the order of day and month.
times_to_parse as (
    select distinct raw_collected_at as raw_time from distinct_raw_times where has_valid_row
    {% if available_type == collected_type %}
        union
        select raw_available_at from distinct_raw_times where has_valid_row
    {% endif %}
),

collection_times as (
    {{ lab_impute.parse_times(
        '(select raw_time from times_to_parse where raw_time is not null)',
        collected_type,
        is_elapsed,
        stored.get('date_order')
    ) }}
),

release_times as (
    {% if available_type == collected_type %}
        select * from collection_times
    {% else %}
        {{ lab_impute.parse_times(
            '(select distinct raw_available_at as raw_time from distinct_raw_times'
            ~ ' where has_valid_row and raw_time is not null)',
            available_type,
            is_elapsed,
            stored.get('date_order')
        ) }}
    {% endif %}
),

{% if has_times_of_day %}
    times_of_day as (
        {{ lab_impute.parse_times_of_day('(select distinct raw_collected_time as raw_time from distinct_raw_times)') }}
    ),
{% endif %}

parsed_rows as (
    select
        distinct_raw_times.*,
        {% if has_times_of_day %}
            -- A collected_at that has a time of day keeps it.
            raw_collected_time is not null and collected.source_time::time = '00:00' as uses_collected_time,
            if(uses_collected_time, collected.source_time::date + time_of_day, collected.source_time)
                as collected_source_time,
            coalesce(if(uses_collected_time, times_of_day.offset_minutes, null), collected.offset_minutes)
                as collected_offset_minutes,
            coalesce(
                collected_source_time - to_minutes(collected_offset_minutes),
                {{ lab_impute.convert_to_utc('collected_source_time') }}
            ) as collected_at,
            epoch_us(collected_at) as collected_us,
            (collected.source_time::time = '00:00') is true and raw_collected_time is null as is_collection_date_only,
            if(
                collected_source_time::time = '00:00',
                collected.is_naive,
                collected_offset_minutes is null and collected_at is not null
            ) as is_collection_naive,
        {% else %}
            collected.source_time as collected_source_time,
            collected.output_time as collected_at,
            collected.time_us as collected_us,
            collected.is_date_only as is_collection_date_only,
            collected.is_naive as is_collection_naive,
        {% endif %}
        collected.time_us is not null as is_collected_at_valid,
        coalesce(collected.date_order, released.date_order) as date_order,
        released.source_time as released_source_time,
        released.time_us as released_us,
        released.is_date_only as is_release_date_only,
        released.is_naive as is_release_naive,
        (
            {{ lab_impute.is_placeholder_date('released_source_time') }}
            and abs(released_us - collected_us) > {{ day_us * lab_impute.get_placeholder_margin_days() }}
        ) is true as has_placeholder_release,
        released_us is not null and not has_placeholder_release as is_release_stated
    from distinct_raw_times
    left join collection_times as collected on raw_collected_at = collected.raw_time
    left join release_times as released on raw_available_at = released.raw_time
    {% if has_times_of_day %}
        left join times_of_day on raw_collected_time = times_of_day.raw_time
    {% endif %}
),

{% if detects_release_dates %}
    release_dates as (
        {{ lab_impute.classify_midnights(
            '(select * from parsed_rows where is_release_stated)',
            'released_source_time',
            'released_source_time + to_microseconds(greatest(collected_us - released_us, 0))',
            stored.get('release_midnights')
        ) }}
    ),
{% endif %}

-- A date could mean any time on that day, so its results count as available only after the day's end.
released_rows as (
    select
        parsed_rows.*,
        is_release_date_only or (
            released_source_time::time = '00:00'
            and ({{ 'release_dates.is_date_only' if detects_release_dates else 'false' }} or released_us < collected_us)
        ) is true as is_released_on_date,
        if(
            is_release_stated, greatest(collected_us, released_us + if(is_released_on_date, {{ day_us }}, 0)), null
        ) as stated_available_us
    from parsed_rows
    {% if detects_release_dates %}
        left join release_dates
            on
                {{ lab_impute.is_same_encounter('parsed_rows', 'release_dates') }}
                and released_source_time = release_dates.midnight
    {% endif %}
),

{% if detects_collection_dates %}
    -- If a midnight is real, its results are available after the release delay. Evidence must be available by then.
    collection_dates as (
        {{ lab_impute.classify_midnights(
            'released_rows',
            'collected_source_time',
            'collected_source_time + to_microseconds(greatest(stated_available_us - collected_us - ' ~ delay_us ~ ', 0))',
            stored.get('collection_midnights')
        ) }}
    ),
{% endif %}

available_rows as (
    select
        released_rows.*,
        not is_collection_date_only and collected_source_time::time = '00:00'
        -- OMOP prescribes midnight for an unknown time of day.
        and (
            {{ 'collection_dates.is_date_only' if detects_collection_dates else 'false' }}
            or {{ lab_impute.get_setting('preset') == 'omop' }}
        ) is true as is_midnight_date,
        coalesce(
            stated_available_us,
            collected_us + if(is_collection_date_only or is_midnight_date, {{ day_us }}, 0) + {{ delay_us }}
        ) as available_us
    from released_rows
    {% if detects_collection_dates %}
        left join collection_dates
            on
                {{ lab_impute.is_same_encounter('released_rows', 'collection_dates') }}
                and collected_source_time = collection_dates.midnight
    {% endif %}
),

{% if detects_placeholders %}
    placeholders as (
        {{ lab_impute.classify_placeholder_times('available_rows', 'collected_source_time', stored.get('median_us')) }}
    ),
{% endif %}

{% if checks_zones %}
    zone_check as (
        select
            greatest(max(is_collection_naive), max(is_release_naive))
            != least(min(is_collection_naive), min(is_release_naive)) as has_mixed_zones
        from parsed_rows
        where collected_us is not null
    ),
{% endif %}

classified_rows as (
    select
        available_rows.*,
        {{ 'confirmed_us' if detects_placeholders else 'null::bigint' }} as confirmed_us,
        case
            when {{ 'has_mixed_zones' if checks_zones else 'false' }} then {{ lab_impute.raise_mixed_zones_error() }}
            when available_rows.raw_patient_id is null then 'missing_patient_id'
            when raw_collected_at is null then 'missing_collected_at'
            when not is_collected_at_valid then 'invalid_collected_at'
            when collected_us is null then 'invalid_collected_time'
            {% if detects_placeholders %}
                when placeholders.is_placeholder then 'placeholder_collected_at'
            {% endif %}
            {% if has_zone_setting %}
                -- A time that daylight saving skipped changes in a round trip through UTC.
                when
                    is_collection_naive and not is_midnight_date and collected_source_time
                    != {{ lab_impute.convert_to_local(lab_impute.convert_to_utc('collected_source_time')) }}
                    then 'nonexistent_local_time'
            {% endif %}
            when raw_available_at is not null and released_us is null then 'invalid_available_at'
        end as reason_code
    from available_rows
    {% if checks_zones %}
        cross join zone_check
    {% endif %}
    {% if detects_placeholders %}
        left join placeholders
            on available_rows.raw_patient_id = placeholders.raw_patient_id and collected_source_time = placeholder_time
    {% endif %}
)

select
    {{ lab_impute.generate_raw_id(lab_impute.get_time_key_columns()) }} as raw_time_id,
    columns('^raw_'),
    input_row_count,
    has_result,
    collected_at,
    collected_us,
    is_collection_naive as is_naive,
    is_release_stated,
    is_midnight_date is true as is_midnight_date,
    has_placeholder_release,
    {% if lab_impute.get_setting('time_unit') == 'days' %}
        collected_us % {{ day_us }} = 0 as is_date_only,
    {% else %}
        (is_collection_date_only or is_midnight_date) is true as is_date_only,
    {% endif %}
    greatest(available_us, confirmed_us) as available_us,
    reason_code,
    date_order,
    -- With no midnight to show otherwise, a later batch's first midnights are taken for dates, which cannot leak.
    coalesce(
        {{ '(select any_value(convention) from collection_dates)' if detects_collection_dates else 'null' }}, 'mixed'
    ) as collection_midnights,
    coalesce({{ '(select any_value(convention) from release_dates)' if detects_release_dates else 'null' }}, 'mixed')
        as release_midnights
from classified_rows

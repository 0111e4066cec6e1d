-- Assigns each valid time to a series, and to a collection within it.

{% set is_series_per_encounter = lab_impute.get_setting('series') == 'encounter' %}
{% set has_encounters_table = is_series_per_encounter and lab_impute.has_path_or_model('encounters') %}
{% set window_us = lab_impute.convert_hours_to_us(lab_impute.get_setting('collection_window_minutes') | float / 60) %}
{% set lookback_us = lab_impute.get_encounter_lookback_us() %}

with recursive valid_times as (
    select
        raw_patient_id as patient_id,
        raw_encounter_id as encounter_id,
        {% if has_encounters_table %}
            {% set column_types = lab_impute.get_column_types(ref('int_lab_impute__encounters')) %}
            raw_encounter_id::{{ column_types.get('encounter_id', 'VARCHAR') }} as stated_encounter_id,
        {% else %}
            raw_encounter_id as stated_encounter_id,
        {% endif %}
        raw_time_id,
        has_result,
        collected_at,
        collected_us,
        available_us,
        is_release_stated,
        is_date_only
    from {{ lab_impute.unify_id_spellings(ref('int_lab_impute__parsed_times')) }} as parsed_times
    where reason_code is null
),

encounter_times as (
    select patient_id, stated_encounter_id as encounter_id, collected_us as first_us, collected_us as last_us
    from valid_times
    where has_result
    {% if has_encounters_table %}
        union all
        select patient_id, encounter_id, started_us, ended_us from {{ ref('int_lab_impute__encounters') }}
    {% endif %}
),

-- An encounter with neither an end nor a specimen lasts until the next one's lookback period.
encounter_spans as (
    select
        patient_id,
        encounter_id,
        min(first_us) as first_us,
        coalesce(max(last_us), greatest(
            min(first_us),
            lead(min(first_us) - {{ lookback_us }}, 1, {{ lab_impute.get_max_time_us() }}) over by_start
        )) as last_us
    from encounter_times
    where encounter_id is not null and {{ is_series_per_encounter }}
    group by patient_id, encounter_id
    window by_start as (partition by patient_id order by min(first_us), encounter_id)
),

-- For a time without an encounter_id, an encounter in progress takes precedence over one that is about to start.
assigned_encounters as (
    select
        raw_time_id,
        first(
            encounter_spans.encounter_id
            order by first_us > collected_us, abs(collected_us - first_us), encounter_spans.encounter_id
        ) as assigned_encounter_id
    from valid_times
    inner join encounter_spans
        on
            valid_times.patient_id = encounter_spans.patient_id
            and collected_us between first_us - {{ lookback_us }} and last_us
    where valid_times.encounter_id is null
    group by raw_time_id
),

times_with_encounter as (
    select
        valid_times.* exclude (stated_encounter_id),
        if({{ is_series_per_encounter }}, coalesce(stated_encounter_id, assigned_encounter_id), null)
            as series_encounter_id
    from valid_times
    left join assigned_encounters using (raw_time_id)
),

series as (
    select
        patient_id,
        series_encounter_id,
        (row_number() over (order by patient_id, series_encounter_id) - 1)::integer as series_id
    from times_with_encounter
    where has_result
    group by patient_id, series_encounter_id
),

times_with_series as (
    select times_with_encounter.*, series_id
    from times_with_encounter
    inner join series
        on
            times_with_encounter.patient_id = series.patient_id
            and times_with_encounter.series_encounter_id is not distinct from series.series_encounter_id
),

-- A cancelled result creates no specimen, but may withdraw another result from one.
specimens as (
    select distinct series_id, collected_us from times_with_series
    where has_result
),

{% if window_us %}
    -- The first specimen beyond the window of each. DuckDB does not support an asof join inside a recursive query.
    window_successors as materialized (
        select specimens.*, successors.collected_us as successor_us
        from specimens
        asof inner join specimens as successors
            on
                specimens.series_id = successors.series_id
                and specimens.collected_us + {{ window_us }} < successors.collected_us
    ),

    -- A window runs from its collection's first specimen, so frequent specimens never chain into one collection.
    first_specimens as (
        select series_id, collected_us
        from specimens
        window by_time as (partition by series_id order by collected_us)
        qualify (collected_us - lag(collected_us) over by_time <= {{ window_us }}) is not true
        union
        select series_id, successor_us
        from first_specimens
        inner join window_successors using (series_id, collected_us)
    ),

    specimen_collections as (
        select specimens.*, first_specimens.collected_us as collection_us
        from specimens
        asof inner join first_specimens
            on
                specimens.series_id = first_specimens.series_id
                and specimens.collected_us >= first_specimens.collected_us
    ),
{% else %}
    specimen_collections as (
        select *, collected_us as collection_us from specimens
    ),
{% endif %}

numbered_collections as (
    select *, (dense_rank() over (order by series_id, collection_us) - 1)::integer as row_id
    from specimen_collections
)

select
    times_with_series.*,
    collection_us,
    row_id
from times_with_series
inner join numbered_collections using (series_id, collected_us)

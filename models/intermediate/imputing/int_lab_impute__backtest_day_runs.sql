{{ config(enabled=lab_impute.has_backtest()) }}

-- Chooses the run of days that `days` hides in a series. Only days with a collection count, so a run is consecutive
-- days of an inpatient and consecutive visits of an outpatient. The choice depends on ids and times alone.

{# The back-test's model is fitted without what is hidden. At one series in four, it loses 4 to 7% of its results. #}
{% set sampling_period = 4 %}
{% set max_run_day_count = 30 %}  {# so that one very long series cannot dominate the metrics #}
{% set day_us = lab_impute.convert_hours_to_us(24) %}
{% set seed = lab_impute.get_setting('seed') %}

with sampled_series as (
    select
        series_id,
        {{ lab_impute.compute_stable_hash(['series_key', lab_impute.get_fold('days'), seed]) }} as series_hash
    from {{ ref('int_lab_impute__backtest_series') }}
    where is_core and series_hash % {{ sampling_period }} = 0
),

collection_days as (
    select *, dense_rank() over (partition by series_id order by elapsed_days) - 1 as day_index
    from (
        select
            series_id,
            row_id,
            (collected_us - min(collected_us) over (partition by series_id)) // {{ day_us }} as elapsed_days
        from {{ ref('int_lab_impute__collections') }}
        semi join sampled_series using (series_id)
    )
),

-- Two 28-bit fields of the hash give the run's length, of at most half of the days, and its position. A run that
-- would overlap an end of the series is moved inside it. That favours the ends, where real gaps are longest.
runs as (
    select
        series_id,
        max(day_index) + 1 as day_count,
        1 + (series_hash >> 36)::bigint % least(day_count // 2, {{ max_run_day_count }}) as run_day_count,
        ((series_hash >> 8) % {{ 2 ** 28 }})::bigint % (day_count + run_day_count - 1) as last_day_index,
        least(greatest(last_day_index - run_day_count + 1, 0), day_count - run_day_count) as first_day_index
    from collection_days
    inner join sampled_series using (series_id)
    group by series_id, series_hash
    having day_count > 1
)

select
    series_id,
    row_id,
    day_index,
    day_index between first_day_index and first_day_index + run_day_count - 1 as is_hidden
from collection_days
inner join runs using (series_id)

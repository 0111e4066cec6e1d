-- Compares each series' fingerprint with the one in this model's previous table. It is built after the estimates, so
-- that a run which fails to make them does not count as the previous one.
-- depends_on: {{ ref('int_lab_impute__estimates') }}

{% set previous_table = load_cached_relation(this) %}

with current_series as (
    select series_key, series_id, fingerprint from {{ ref('int_lab_impute__series') }}
),

previous_series as (
    select series_key, fingerprint
    from {{ previous_table or 'current_series' }}
    where {{ 'fingerprint is not null' if previous_table else 'false' }}
)

-- A removed series is only counted: not even its key is kept.
select
    current_series.series_key,
    current_series.series_id,
    current_series.fingerprint,
    case
        when current_series.fingerprint is null then 'removed'
        when previous_series.fingerprint is null then 'added'
        when current_series.fingerprint != previous_series.fingerprint then 'changed'
        else 'unchanged'
    end as change
from current_series
full join previous_series on current_series.series_key = previous_series.series_key

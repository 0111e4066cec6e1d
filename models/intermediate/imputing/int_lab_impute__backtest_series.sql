{{ config(enabled=lab_impute.has_backtest()) }}

-- Samples the series that the back-test may use: a core for every mask, and a reserve for the rare analytes.

{% set max_series_count = lab_impute.get_setting('backtest_encounters') %}
{# A thousand series resolve a difference of 1% between two methods. The rest of the cap is for rare analytes. #}
{% set core_count = [[max_series_count, 1000] | min, max_series_count * 2 // 5] | max if execute else 0 %}
{% set reserve_count = 10 * max_series_count if execute else 0 %}  {# enough to find an analyte that few series have #}
{% set collection_budget = lab_impute.get_collection_budget_per_series() %}
{% set max_compared_cell_count = 300000 %}  {# a few seconds of the slow methods #}

with catalog_size as (
    select count(*) as analyte_count from {{ ref('int_lab_impute__analytes') }}
),

-- A fit samples the lowest keys first. On a large cohort it never sees these series, so it can be tested as it is.
ranked_series as (
    select
        series_id,
        series_key,
        first_row_id,
        collection_count,
        collection_count >= {{ lab_impute.get_min_series_result_count() }} as is_long,
        row_number() over by_key as sample_rank,
        sum(collection_count) over by_key - collection_count as preceding_collection_count,
        count(*) filter (where is_long) over by_key as long_rank,
        sum(collection_count) filter (where is_long) over by_key - collection_count as preceding_long_collection_count
    from {{ ref('int_lab_impute__series') }}
    window by_key as (order by series_key desc, series_id asc rows unbounded preceding)
)

select
    series_id,
    series_key,
    first_row_id,
    collection_count,
    sample_rank,
    is_long
    and long_rank <= {{ core_count }}
    and preceding_long_collection_count < {{ collection_budget * core_count }} as is_core,
    preceding_collection_count * analyte_count < {{ max_compared_cell_count }} as is_compared
from ranked_series
cross join catalog_size
where
    is_core
    or is_compared
    or (sample_rank <= {{ reserve_count }} and preceding_collection_count < {{ collection_budget * reserve_count }})

{{ config(materialized='view') }}

-- Min-max scaling of the observed results, within each fold, series and analyte.

with series_ranges as not materialized (
    select
        *,
        min(value) over by_series as series_min,
        max(value) over by_series as series_max
    from {{ ref('int_lab_impute__observed_measurements') }}
    -- With `is_compared` here, DuckDB pushes a filter on it below the window.
    window by_series as (partition by fold, is_compared, series_id, analyte_id)
)

select
    *,
    nullif(series_max - series_min, 0) as series_range,
    (value - series_min) / series_range as normalised_value
from series_ranges

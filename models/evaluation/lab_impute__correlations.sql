{{ config(materialized='view') }}

-- Pearson's correlation of each pair of analytes, at the same collection and with a lag of one.

with exact_results as not materialized (
    select series_id, row_id, analyte_id, value from {{ ref('int_lab_impute__measurements') }}
    where qualifier is null
),

analytes as (
    select analyte_id, analyte from {{ ref('int_lab_impute__analytes') }}
),

lagged_results as (
    select series_id, row_id + lag_rows as row_id, analyte_id as other_id, value, lag_rows
    from exact_results
    cross join (select unnest([0, 1]) as lag_rows)
),

analyte_pairs as (
    select analyte_id, other_id, lag_rows, count(*) as n, corr(exact_results.value, lagged_results.value) as pearson
    from exact_results
    inner join lagged_results using (series_id, row_id)
    group by all
)

select
    analytes.analyte,
    other_analytes.analyte as other_analyte,
    if(lag_rows = 0, 'same_time', 'previous') as timing,
    n,
    if(isfinite(pearson), pearson, null) as correlation
from analyte_pairs
inner join analytes using (analyte_id)
inner join analytes as other_analytes on analyte_pairs.other_id = other_analytes.analyte_id
order by all

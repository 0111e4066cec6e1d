{{ config(materialized='view') }}

-- Each analyte's quartiles and missing rates.

with status_counts as (
    select
        analyte,
        count(*) as cells,
        count(*) filter (where status = 'measured') as measured,
        count(*) filter (where status = 'censored') as censored,
        count(*) filter (where status = 'imputed') as imputed,
        count(*) filter (where status = 'unfilled') as unfilled
    from {{ ref('lab_impute__imputed') }}
    group by analyte
),

result_statistics as (
    select
        analyte_id,
        quantile_cont(value, [0.25, 0.5, 0.75]) as quartiles,
        count(distinct series_id) as series_with_result_count,
        count(distinct series_id) filter (where qualifier is null) as series_with_exact_result_count
    from {{ ref('int_lab_impute__measurements') }}
    group by analyte_id
)

select
    analyte,
    unit,
    status_counts.* exclude (analyte),
    quartiles[1] as value_25,
    quartiles[2] as value_50,
    quartiles[3] as value_75,
    (imputed + unfilled) / cells as missing_rate,
    -- As in the paper, which hides one exact result in each series that has one.
    missing_rate + coalesce(series_with_exact_result_count, 0) / cells as missing_rate_after_masking,
    (select count(*) from {{ ref('int_lab_impute__series') }})
    - coalesce(series_with_result_count, 0) as series_never_measured
from status_counts
inner join {{ ref('int_lab_impute__analytes') }} using (analyte)
left join result_statistics using (analyte_id)
order by analyte

{{ config(enabled=lab_impute.has_backtest()) }}

-- Counts the estimates of the public tables by their distance from a result, and those that the back-test did not test.

with tested_ranges as (
    select
        analyte,
        mask = 'never' as is_unmeasured,
        {{ lab_impute.compute_tested_hours() }} as tested_hours,
        list(distinct produced_by) as tested_methods
    from {{ ref('int_lab_impute__reliability_samples') }}
    group by analyte, is_unmeasured
    having {{ lab_impute.has_enough_results() }}
),

cells as not materialized (
    select 'imputed' as table_name, analyte, status, method, hours_to_nearest from {{ ref('lab_impute__imputed') }}
    {% if lab_impute.has_grid() %}
        union all
        select 'grid', analyte, status, method, hours_to_nearest from {{ ref('lab_impute__grid') }}
    {% endif %}
),

estimates as not materialized (
    select *, hours_to_nearest is null as is_unmeasured from cells
    where status = 'imputed'
),

method_counts as (
    select
        table_name,
        analyte,
        is_unmeasured,
        method,
        {{ lab_impute.get_gap_band_index() }} as band_index,
        count(*) as estimate_count,
        count(*) filter (where hours_to_nearest > tested_hours) as distant_count
    from estimates
    left join tested_ranges using (analyte, is_unmeasured)
    group by all
)

select
    table_name,
    analyte,
    band_index,
    sum(estimate_count)::bigint as estimate_count,
    sum(distant_count)::bigint as distant_count,
    sum(if(list_contains(tested_methods, method), distant_count, estimate_count))::bigint as untested_count
from method_counts
left join tested_ranges using (analyte, is_unmeasured)
group by table_name, analyte, band_index

-- Each step of lab_impute__cohort is counted on its own, so a lost or repeated row breaks one of these sums.
with step_counts as (
    select
        sum(results) filter (where step_code = 'read') as read_count,
        sum(results) filter (where step_code in ('excluded_whole_blood', 'excluded_other')) as excluded_count,
        sum(results) filter (where step_code in ('rejected', 'empty', 'merged', 'used')) as outcome_count,
        sum(results) filter (where step_code = 'used') as used_count,
        sum(results) filter (where step_code = 'rejected') as rejected_count
    from {{ ref('lab_impute__cohort') }}
)

select *
from step_counts
where
    read_count != outcome_count
    or read_count + excluded_count != (select count(*) from {{ ref('stg_lab_impute__input') }})
    or excluded_count != (select coalesce(sum(results), 0) from {{ ref('lab_impute__unmapped') }})
    or rejected_count != (select count(*) from {{ ref('lab_impute__rejected') }})
    or used_count != (select count(*) from {{ ref('lab_impute__imputed') }} where status in ('measured', 'censored'))

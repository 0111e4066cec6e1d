-- Counts the results at each step from the input to the back-test. Each count is made on its own, so that
-- assert_every_input_row_is_accounted_for can check their sums.

with empty_rows as (
    select *
    from {{ ref('int_lab_impute__plausibility') }}
    where
        raw_value_id in (
            select raw_value_id from {{ ref('int_lab_impute__validated_values') }}
            where value is null and reason_code is null
        )
        and raw_time_id in (select raw_time_id from {{ ref('int_lab_impute__specimen_times') }})
),

mappings as (
    select * from {{ ref('int_lab_impute__analyte_mappings') }}
),

series as (
    select * from {{ ref('int_lab_impute__series') }}
),

{% if lab_impute.has_backtest() %}
    backtest_masks as (
        select * from {{ ref('int_lab_impute__backtest_masks') }}
    ),
{% endif %}

steps as (
    select
        1 as position,
        null::varchar as mask,
        'read' as step_code,
        null::bigint as series_count,
        sum(input_row_count) as result_count,
        null::varchar as detail
    from mappings
    where exclusion_code is null
    union all
    select 2, null, 'rejected', null, sum(input_row_count), null from {{ ref('int_lab_impute__rejections') }}
    union all
    select 3, null, 'empty', null, count(*), null from empty_rows
    union all
    select 4, null, 'merged', null, sum(report_count - 1), null from {{ ref('int_lab_impute__measurements') }}
    union all
    select 5, null, 'used', count(*), sum(series.result_count), null from series
    union all
    select 6, null, 'excluded_whole_blood', null, sum(input_row_count), null from mappings
    where exclusion_code = 'whole_blood_assay'
    union all
    select 6, null, 'excluded_other', null, sum(input_row_count), null from mappings
    where exclusion_code != 'whole_blood_assay'

    {% if lab_impute.has_backtest() %}
        union all
        select
            case
                when series_id in (select series_id from backtest_masks) then 9
                when collection_count < {{ lab_impute.get_min_series_result_count() }} then 7
                else 8
            end as position,
            null,
            case position when 7 then 'too_short_for_backtest' when 8 then 'beyond_backtest_cap' else 'backtested' end,
            count(*),
            sum(series.result_count),
            null
        from series
        group by position
        union all
        select
            9 + fold,
            mask,
            if(exclusion_reason is null, 'scored', 'not_scored'),
            count(distinct series_id),
            count(*),
            exclusion_reason
        from backtest_masks
        where is_hidden
        group by fold, mask, exclusion_reason
    {% endif %}
),

labelled_steps as (
    select
        *,
        concat_ws(
            ': ', {{ lab_impute.look_up_label('step_code', lab_impute.get_cohort_step_labels()) }}, detail
        ) as step
    from steps
)

select
    row_number() over (order by position, step) as position,
    mask,
    step,
    series_count as series,
    coalesce(result_count, 0)::bigint as results,
    step_code
from labelled_steps
order by 1

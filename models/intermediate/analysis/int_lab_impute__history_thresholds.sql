-- The thresholds that a history has in place of its analyte's, from each release that changes them. They are the
-- reference range of the last released result that has one.

{{ config(enabled=lab_impute.has_features()) }}

{% set reference_ranges = ref('int_lab_impute__reference_ranges') %}

with released_ranges as (
    select history_id, analyte_id, available_us, {{ lab_impute.aggregate_latest_range('collected_us') }}
    from {{ reference_ranges }} as ranges
    inner join {{ ref('int_lab_impute__report_values') }} using (raw_value_id)
    inner join {{ ref('int_lab_impute__history_times') }} as times using (raw_time_id)
    inner join {{ ref('int_lab_impute__analytes') }} using (analyte_id)
    where
        value is not null and uses_input_range and {{ lab_impute.may_have_rows(reference_ranges) }}
        -- The range of a result in another unit is in that unit too.
        and not exists (
            select 1 from {{ ref('int_lab_impute__history_unit_rejections') }} as rejections
            where
                rejections.scope_id = times.scope_id and rejections.raw_time_id = ranges.raw_time_id
                and rejections.raw_value_id = ranges.raw_value_id
                and times.available_us >= rejections.from_us and times.available_us < rejections.until_us
        )
    group by history_id, analyte_id, available_us
)

select *
from released_ranges
window by_release as (partition by history_id, analyte_id order by available_us)
qualify
    low_threshold is distinct from lag(low_threshold) over by_release
    or high_threshold is distinct from lag(high_threshold) over by_release
order by history_id

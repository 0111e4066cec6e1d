-- Lists when each result of a history counts as being in another unit, judged by what had been released by then.

{{ config(enabled=lab_impute.has_features()) }}

with history_results as not materialized (
    select raw_time_id, raw_value_id, scope_id, available_us as known_us
    from {{ ref('int_lab_impute__history_times') }}
    inner join {{ ref('int_lab_impute__plausibility') }} using (raw_time_id)
),

unit_rejections as (
    {{ lab_impute.select_unit_rejections('history_results') }}
)

{{ lab_impute.merge_intervals('unit_rejections', ['scope_id', 'raw_time_id', 'raw_value_id']) }}

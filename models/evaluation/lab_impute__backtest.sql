{{ config(materialized='view', enabled=lab_impute.has_backtest()) }}

select
    mask,
    method,
    patient_id,
    encounter_id,
    collected_at,
    analyte,
    truth,
    estimate,
    sd,
    lower,
    upper,
    series_range,
    produced_by,
    qualifier,
    hours_to_nearest,
    last_value,
    absolute_error as miss,
    rank_error as rank_miss,
    is_covered,
    p_below,
    p_above,
    is_below,
    is_above
from {{ ref('int_lab_impute__backtest_errors') }}

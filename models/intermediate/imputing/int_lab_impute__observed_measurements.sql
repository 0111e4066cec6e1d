{{ config(materialized='view') }}

-- The results that the methods may read in each fold. src/lab_impute/pipeline/folds.py lists the folds.

-- depends_on: {{ ref('int_lab_impute__collections') }}
{% do lab_impute.check_time_settings() %}

with observed as (
    select
        {{ lab_impute.get_fold('observed') }} as fold,
        series_id, row_id, analyte_id, value, qualifier, available_us,
        {{ lab_impute.is_compared_series() }} as is_compared
    from {{ ref('int_lab_impute__measurements') }}

    {% if lab_impute.get_setting('fit_before') is not none %}
        union all

        select {{ lab_impute.get_fold('cutoff') }}, series_id, row_id, analyte_id, value, qualifier, available_us, false
        from {{ ref('int_lab_impute__cutoff_measurements') }}
    {% endif %}

    {% if lab_impute.has_backtest() %}
        union all

        select fold, series_id, row_id, analyte_id, value, qualifier, available_us, true
        from {{ ref('int_lab_impute__backtest_masks') }}
        where not is_hidden

        union all

        select
            {{ lab_impute.get_fold('backtest_training') }},
            series_id, row_id, analyte_id, value, qualifier, available_us, false
        from {{ ref('int_lab_impute__measurements') }}
        anti join (select * from {{ ref('int_lab_impute__backtest_masks') }} where is_hidden) using (row_id, analyte_id)
    {% endif %}
)

select * exclude (available_us), {{ lab_impute.is_before_cutoff('available_us') }} as is_trainable
from observed

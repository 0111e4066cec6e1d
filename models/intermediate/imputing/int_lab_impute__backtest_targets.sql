{{ config(materialized='view') }}

-- A Python model's refs are fixed, so this exists, with no rows, in a run without a back-test too.
{% if lab_impute.has_backtest() %}
    select fold, series_id, row_id, analyte_id
    from {{ ref('int_lab_impute__backtest_masks') }}
    where is_scored
{% else %}
    -- depends_on: {{ ref('int_lab_impute__series') }}
    select null::integer as fold, null::integer as series_id, null::integer as row_id, null::smallint as analyte_id
    where false
{% endif %}

-- The patients of this run's input.

{{ config(materialized='view') }}

select distinct patient_key from {{ ref('int_lab_impute__series') }}

{% if lab_impute.has_features() %}
    union

    select patient_key from {{ ref('int_lab_impute__prediction_times') }}
{% endif %}

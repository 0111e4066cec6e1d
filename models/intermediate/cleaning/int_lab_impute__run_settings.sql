-- The settings behind the current tables. stg_lab_impute__run_config is replaced earlier, even by a run that fails.
-- depends_on: {{ ref('int_lab_impute__input_checks') }}

select distinct settings from {{ ref('stg_lab_impute__run_config') }}

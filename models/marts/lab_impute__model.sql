-- depends_on: {{ ref('int_lab_impute__fitted_patients') }}

{% set previous_table = load_cached_relation(this) %}

-- Rebuilt from itself in one statement, so no run can lose a model, with --full-refresh or without.
with previous_models as (
    {{ lab_impute.select_upgraded_models(previous_table) }}
),

-- A refit that repeats an older model makes that one the newest again.
added_models as (
    select * from {{ ref('int_lab_impute__fitted_model') }}
    where model_id not in (
        select model_id from previous_models
        {% if lab_impute.get_setting('refit') %}order by fitted_at desc limit 1{% endif %}
    )
)

select * from previous_models anti join added_models using (model_id)
union all by name
select * from added_models
order by fitted_at

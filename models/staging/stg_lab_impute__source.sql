{{ config(
    materialized='view',
    post_hook={'sql': '{{ lab_impute.replace_copy_with_view() }}', 'transaction': false}
) }}

{% do lab_impute.check_project() %}
{% set model_name = lab_impute.get_setting('input_model') %}
{% set source_names = lab_impute.get_setting('input_source') %}

-- A Python model's refs are fixed, so the user's model or source stands behind this view.
{% if model_name is string %}
    select * from {{ lab_impute.ref_user_model(model_name) }}
{% elif source_names is sequence and source_names | length == 2 %}
    select * from {{ source(source_names[0], source_names[1]) }}
{% else %}
    select true as is_unused
{% endif %}

{{ config(materialized='view', enabled=lab_impute.has_draws()) }}

{% set keys = ['draw', 'patient_id', 'encounter_id', 'collected_at'] %}

-- noqa: disable=LT02
{% call lab_impute.name_analyte_columns(keys, {'': 'double'}, ['series_encounter_id']) %}
    select
        {{ keys | join(', ') }},
        {%- for analyte in lab_impute.fetch_analyte_columns() %}
            max(value) filter (where analyte_id = {{ analyte.id }}),
        {%- endfor %}
        series_encounter_id
    from {{ ref('lab_impute__draws') }}
    inner join {{ ref('int_lab_impute__analytes') }} using (analyte)
    group by {{ keys | join(', ') }}, series_encounter_id
{% endcall %}

{{ config(materialized='view') }}

-- A report is one input row's statement about a result. This is what each raw value states: a valid `value`, a
-- retraction of another report, or neither. The estimators create this relation themselves, from a clean frame.

select
    validated_values.raw_value_id,
    analytes.analyte_id,
    validated_values.value,
    validated_values.qualifier,
    validated_values.status_rank,
    validated_values.retraction_type,
    validated_values.converted_value
from {{ ref('int_lab_impute__validated_values') }} as validated_values
inner join {{ ref('int_lab_impute__analytes') }} as analytes using (analyte)

select patient_id, collected_at, analyte, value from {{ ref('lab_results') }}
except
select patient_id, collected_at, analyte, value from {{ ref('lab_impute__imputed') }}

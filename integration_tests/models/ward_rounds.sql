select distinct patient_id, timestamp '2024-01-03 08:00' as predicted_at
from {{ ref('lab_results') }}

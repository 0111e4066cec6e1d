select distinct patient_id, 40 + patient_id as age
from {{ ref('lab_results') }}

-- The rows of the table to impute. A collection shows the time and the encounter_id of its first specimen.

-- depends_on: {{ ref('int_lab_impute__input_checks') }}

select
    row_id,
    series_id,
    collection_us as collected_us,
    min(patient_id) as patient_id,
    arg_min_null(encounter_id, (specimen_times.collected_us, encounter_id)) as encounter_id,
    min(collected_at) as collected_at
from {{ ref('int_lab_impute__specimen_times') }} as specimen_times
where has_result
group by row_id, series_id, collection_us
order by row_id

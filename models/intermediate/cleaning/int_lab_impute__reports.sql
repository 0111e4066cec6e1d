{{ config(materialized='view') }}

-- The reports that their whole series accepts, and the retractions, each in its series and collection.

select
    raw_time_id,
    report_values.*,
    specimen_times.row_id,
    specimen_times.series_id,
    specimen_times.collected_us,
    specimen_times.available_us,
    specimen_times.is_release_stated,
    specimen_times.is_date_only
from {{ ref('int_lab_impute__plausibility') }} as results
inner join {{ ref('int_lab_impute__specimen_times') }} as specimen_times using (raw_time_id)
inner join {{ ref('int_lab_impute__report_values') }} as report_values using (raw_value_id)
where if(report_values.value is null, report_values.retraction_type is not null, results.reason_code is null)

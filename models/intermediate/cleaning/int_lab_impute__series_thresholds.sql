-- The thresholds that a series has in place of its analyte's: the reference range of its latest result that has one.

{% set reference_ranges = ref('int_lab_impute__reference_ranges') %}

select series_id, analyte_id, {{ lab_impute.aggregate_latest_range('collected_us, available_us') }}
from {{ reference_ranges }}
inner join {{ ref('int_lab_impute__reports') }} using (raw_time_id, raw_value_id)
inner join {{ ref('int_lab_impute__analytes') }} using (analyte_id)
where value is not null and uses_input_range and {{ lab_impute.may_have_rows(reference_ranges) }}
group by series_id, analyte_id
order by series_id

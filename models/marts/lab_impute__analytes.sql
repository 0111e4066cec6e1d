-- depends_on: {{ ref('int_lab_impute__input_checks') }}

select
    analyte_id,
    analyte,
    unit,
    lower_limit,
    upper_limit,
    column_name,
    low_threshold,
    high_threshold,
    analyte_group,
    {{ lab_impute.get_max_gap_hours() }} as max_gap_hours
from {{ ref('int_lab_impute__analytes').render() }}
order by analyte

-- An empty table with a column for each analyte, from which name_analyte_columns takes the wide tables' column names.

-- depends_on: {{ ref('int_lab_impute__input_checks') }}

{% set analytes = ref('int_lab_impute__analytes').render() %}

select *
from (
    pivot (select column_name from {{ analytes }})
    on column_name in (select column_name from {{ analytes }} order by analyte_id)
    using count(*)
)
where false

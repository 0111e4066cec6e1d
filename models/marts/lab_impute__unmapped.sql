-- The input's codes that the run excludes, each with its most frequent unit and reason.

-- depends_on: {{ ref('int_lab_impute__input_checks') }}

with exclusions as (
    select * from {{ ref('int_lab_impute__analyte_mappings') }}
    where exclusion_code is not null
),

patient_counts as (
    select code, count(distinct patient_id) as patient_count
    from {{ ref('stg_lab_impute__input') }} as input
    inner join exclusions on {{ lab_impute.match_raw_columns('exclusions', lab_impute.get_analyte_key_columns()) }}
    group by code
),

excluded_codes as (
    select
        code,
        sum(row_count)::bigint as result_count,
        arg_max(source_unit, (row_count, source_unit)) as unit,
        arg_max(exclusion_code, (row_count, exclusion_code)) as reason_code
    from (select code, source_unit, exclusion_code, sum(input_row_count) as row_count from exclusions group by all)
    group by code
)

select
    code,
    result_count as results,
    patient_count as patients,
    unit,
    {{ lab_impute.look_up_label('reason_code', lab_impute.get_analyte_exclusion_labels()) }} as reason,
    reason_code
from excluded_codes
inner join patient_counts using (code)
order by result_count desc, code asc

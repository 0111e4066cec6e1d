-- The grain of int_lab_impute__plausibility, which has no key: each raw value occurs as often as in the input.
with actual_counts as (
    select raw_value_id, count(*) as row_count
    from {{ ref('int_lab_impute__plausibility') }}
    group by raw_value_id
)

select raw_value_id, row_count, input_row_count
from actual_counts
full join {{ ref('int_lab_impute__parsed_values') }} using (raw_value_id)
where row_count is distinct from input_row_count

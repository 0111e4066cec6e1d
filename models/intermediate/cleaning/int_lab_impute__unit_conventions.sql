-- Decides from the whole cohort, or takes from the stored model, what each analyte's values without a unit may be in.

{# In a cohort smaller than this, every patient can be very ill. #}
{% set min_series_count = 20 %}
{# Even in intensive care, one result in this many is normal. #}
{% set max_results_per_normal = 20 %}

with compared_values as (
    {{ lab_impute.compare_with_series_range() }}
),

dictionary as (
    select analyte, reference_range, alternative_unit_factors from {{ ref('stg_lab_impute__dictionary') }}
),

unitless_values as (
    select
        analyte,
        converted_value,
        input_row_count,
        converted_value between coalesce(reference_range[1], 0) and reference_range[2] as is_normal,
        2 * sum(input_row_count) over (partition by analyte order by converted_value)
        > sum(input_row_count) over (partition by analyte) as is_in_upper_half
    from compared_values
    inner join dictionary using (analyte)
    where stated_unit = '' and range_side is not null
),

unitless_statistics as (
    select
        analyte,
        min(converted_value) filter (where is_in_upper_half) as median_value,
        sum(input_row_count) as result_count,
        sum(input_row_count * is_normal::integer) as normal_count
    from unitless_values
    group by analyte
),

-- The median is normal only in another unit, and either hardly any value is normal or lab_impute_units converts other
-- analytes.
mismatched_analytes as (
    select analyte
    from unitless_statistics
    inner join dictionary using (analyte)
    where
        {{ lab_impute.is_normal_only_in_other_unit('median_value') }}
        and (
            (select bool_or(is_unit_assumed) from compared_values)
            or (
                {{ max_results_per_normal }} * normal_count < result_count
                and least(
                    result_count, (select max(series_id) + 1 from {{ ref('int_lab_impute__specimen_times') }})
                ) >= {{ min_series_count }}
            )
        )
),

unit_counts as (
    select
        analyte,
        if(is_converted and not is_unit_implied, factor, null) as unit_factor,
        bool_or(range_side != 0) as has_outlier,
        bool_or(stated_unit = '') as has_unitless_value,
        2 * sum(input_row_count) > sum(sum(input_row_count)) over (partition by analyte) as is_majority
    from compared_values
    group by analyte, unit_factor
),

input_conventions as (
    select
        analyte,
        analyte in (select mismatched_analytes.analyte from mismatched_analytes) as is_in_other_unit,
        min(unit_factor) filter (where is_majority) as majority_unit_factor,
        bool_or(has_outlier) is true as has_outlier,
        bool_or(has_unitless_value) as has_unitless_value,
        count(unit_factor) > 0 as has_converted_value
    from unit_counts
    group by analyte
),

conventions as (
    {% if lab_impute.get_stored_conventions() %}
        select
            input_conventions.* exclude (is_in_other_unit, majority_unit_factor),
            case
                when stored.is_in_other_unit then true
                when not input_conventions.is_in_other_unit then false
                else {% call lab_impute.raise_sql_error() %}
                    'The values of ' || analyte || ' have no unit, and seem to be in another than when the model was '
                    || 'fitted. Give their unit in lab_impute_units, as in {' || analyte || ': their unit}.'
                {% endcall %}
            end as is_in_other_unit,
            stored.majority_unit_factor
        from input_conventions
        left join ({{ lab_impute.select_stored_analyte_conventions() }}) as stored using (analyte)
    {% else %}
        select * from input_conventions
    {% endif %}
)

select
    analyte,
    is_in_other_unit,
    majority_unit_factor,
    has_outlier,
    has_unitless_value and (has_converted_value or majority_unit_factor is not null) as may_be_ambiguous
from conventions

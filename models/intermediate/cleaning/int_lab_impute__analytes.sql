-- Selects and numbers the analytes of the output, and gives each its limits and a column name for the wide tables.

{% set is_refit = lab_impute.get_setting('refit') %}

with dictionary as (
    select * from {{ ref('stg_lab_impute__dictionary').render() }}
),

validated_values as not materialized (
    select * from {{ ref('int_lab_impute__validated_values') }}
),

input_analytes as (
    select analyte, any_value(unit) as unit, bool_or(reason_code is null) as has_accepted_row
    from validated_values
    where analyte is not null
    group by analyte
),

-- What a fit decides from the whole cohort. A stored model keeps it, so that a later batch cannot change it.
fitted_analytes as (
    {% if is_refit %}
        -- A percentage is limited to 0 to 100 unless it has values beyond, as a clotting factor's activity can.
        select
            analyte,
            null::varchar as column_name,
            coalesce(any_value(dictionary.unit), any_value(validated_values.unit)) in ('%', 'percent') as is_percentage,
            if(is_percentage and min(value) >= 0, 0, null) as lower_limit,
            if(is_percentage and max(value) <= 100, 100, null) as upper_limit
        from validated_values
        left join dictionary using (analyte)
        {% if lab_impute.get_setting('fit_before') is not none %}
            where raw_value_id in (
                select raw_value_id
                from ({{ lab_impute.select_row_ids() }})
                inner join {{ ref('int_lab_impute__parsed_times') }} using (raw_time_id)
                where {{ lab_impute.is_before_cutoff('available_us') }}
            )
        {% endif %}
        group by analyte
    {% else %}
        {{ lab_impute.select_stored_analytes() }}
    {% endif %}
),

output_analytes as (
    select
        analyte,
        coalesce(dictionary.unit, input_analytes.unit) as unit,
        limits[1] as min_accepted,
        limits[2] as max_accepted,
        coalesce(min_accepted, fitted_analytes.lower_limit) as lower_limit,
        coalesce(max_accepted, fitted_analytes.upper_limit) as upper_limit,
        fitted_analytes.column_name as stored_column_name,
        thresholds,
        has_user_thresholds is not true as uses_input_range,
        reference_range,
        analyte_group,
        max_gap_hours,
        starts_at_first_result is true as starts_at_first_result,
        built_in_name,
        relation_factor
    from dictionary
    full join input_analytes using (analyte)
    left join fitted_analytes using (analyte)
    where
        -- If the stored model lacks such an analyte, int_lab_impute__input_checks stops the run.
        has_accepted_row
        or if(
            (select count(stored.column_name) from fitted_analytes as stored) > 0,
            fitted_analytes.column_name is not null,
            is_required or (is_paper and input_analytes.analyte is not null)
        )
        -- With --empty the input has no analytes, and downstream models still need their columns.
        or ({{ true if flags.EMPTY else false }} and exclusion_code is null)
),

slugs as (
    select
        *,
        trim(regexp_replace(lower(strip_accents(analyte)), '[^a-z0-9]+', '_', 'g'), '_') as snake_case_name,
        if(regexp_matches(snake_case_name, '^[a-z]'), snake_case_name, rtrim('analyte_' || snake_case_name, '_'))
            as slug
    from output_analytes
),

reserved_words as (
    select keyword_name from duckdb_keywords()
    where keyword_category in ('reserved', 'type_function')
)

select
    -- An input with too many analytes for a smallint must still reach int_lab_impute__input_checks.
    try_cast(row_number() over (order by analyte) - 1 as smallint) as analyte_id,
    analyte,
    unit,
    lower_limit,
    upper_limit,
    -- A slug that would collide gets a hash of the analyte's name as a suffix, which is the same in every run.
    case
        when stored_column_name is not null then stored_column_name
        when
            (count(*) over (partition by slug) > 1 and slug != analyte)
            or regexp_matches(slug, '_(status|qualifier)$')
            or regexp_full_match(slug, 'patient_id|(series_)?encounter_id|collected_at|draw|step|starts_at')
            or slug in (select keyword_name from reserved_words)
            then slug || '_' || left(md5(analyte), 6)
        else slug
    end as column_name,
    thresholds[1] as low_threshold,
    thresholds[2] as high_threshold,
    analyte_group,
    reference_range,
    min_accepted,
    max_accepted,
    uses_input_range,
    max_gap_hours,
    starts_at_first_result,
    built_in_name,
    relation_factor
from slugs
order by analyte

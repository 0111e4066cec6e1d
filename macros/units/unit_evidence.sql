{#- These macros detect results that are not in the unit that they state or are assumed to have. Limits cannot: one glucose of
    5.4 mg/dL is possible, but a series of 5.4, 6.1 and 7.0 is in mmol/L.

    The dictionary gives each analyte a `series_range`, within which any series' median lies, and `alternative_unit_factors`, the
    factors that convert its other common units to its own. -#}

{#- A query for the numeric values, each compared with its analyte's `series_range`.

    Returns raw_value_id, analyte, converted_value, factor, input_row_count, is_outside_limits, is_converted,
    series_range and:
    stated_unit      an empty string if there is none, so that it can be a join key
    is_unit_assumed  lab_impute_units gave it a unit other than the analyte's
    is_unit_implied  only its code gives its unit, which says nothing about the results of other codes
    has_user_unit    the settings give the unit of its analyte's values that state none
    range_side       -1 below the range, 0 within it and 1 above. Null for a zero, a censored value or a sentinel,
                     which look the same in any unit. -#}
{% macro compare_with_series_range() -%}
    select
        raw_value_id,
        analyte,
        coalesce(stated_unit, '') as stated_unit,
        converted_value,
        factor,
        input_row_count,
        is_outside_limits,
        is_converted,
        is_converted and source_unit is null and suffix is null as is_unit_assumed,
        is_unit_implied,
        has_user_unit is true as has_user_unit,
        series_range,
        case
            when converted_value = 0 or qualifier is not null or (matches_sentinel and value is null) then null
            when converted_value < series_range[1] then -1
            when converted_value > series_range[2] then 1
            else 0
        end as range_side
    from {{ ref('int_lab_impute__validated_values') }}
    inner join (select raw_value_id, source_unit, suffix, is_unit_implied from {{ ref('int_lab_impute__parsed_values') }}) using (raw_value_id)
    left join (select analyte, series_range, has_user_unit from {{ ref('stg_lab_impute__dictionary') }}) using (analyte)
    where value is not null or (is_outside_limits and status_rank > 0)
{%- endmacro %}


{#- A query for the results that are rejected for their unit, and for when. Each decision uses only the results of one
    scope that were known by then, and the conventions of int_lab_impute__unit_conventions.

    results  a relation of raw_time_id, raw_value_id, scope_id and known_us. With one known_us for all, the whole scope
             decides.

    Returns scope_id, raw_time_id, raw_value_id, reason_code, from_us and until_us. The intervals of one result may
    overlap, and until_us is beyond get_max_time_us if nothing ends it. -#}
{% macro select_unit_rejections(results) -%}
    {#- The searches take long to plan, and most inputs need neither. -#}
    {%- set compared_values = '(' ~ lab_impute.compare_with_series_range() ~ ')' -%}
    {%- set conventions = ref('int_lab_impute__unit_conventions') -%}
    with compared_values as {{ compared_values }}

    select scope_id, raw_time_id, raw_value_id, 'implausible_without_unit' as reason_code, known_us as from_us,
        {{ lab_impute.get_unbounded_us() }} as until_us
    from {{ results }}
    semi join (
        select raw_value_id from compared_values inner join {{ conventions }} using (analyte)
        where stated_unit = '' and is_in_other_unit
    ) using (raw_value_id)

    {% if lab_impute.may_have_rows('(select 1 from ' ~ conventions ~ ' where has_outlier)') %}
        union all
        select * from ({{ lab_impute.detect_series_unit_mismatches(results, 'compared_values') }})
    {% endif %}

    {% if lab_impute.may_have_rows('(select 1 from ' ~ conventions ~ ' where may_be_ambiguous)') %}
        union all
        select * from ({{ lab_impute.detect_ambiguous_units(results, 'compared_values') }})
    {% endif %}
{%- endmacro %}


{#- Finds the results without a unit that are plausible in a unit that other results of the analyte state. That unit is
    one of the scope's, or the cohort's majority unit for as long as the scope does not state the analyte's own.

    results          as for select_unit_rejections
    compared_values  the name of a relation with the columns of compare_with_series_range

    Returns the columns of select_unit_rejections. -#}
{% macro detect_ambiguous_units(results, compared_values) -%}
    {#- A normal value is not ambiguous if the other unit puts it within this factor of an end of `series_range`, as
        mmol/L does a glucose of 100. -#}
    {%- set extreme_ratio = 2 -%}
    with candidate_results as (
        select *, if(converted_value between coalesce(reference_range[1], 0) and reference_range[2], {{ extreme_ratio }}, 1) as margin
        from {{ results }}
        inner join {{ compared_values }} using (raw_value_id)
        left join (select analyte, reference_range from {{ ref('stg_lab_impute__dictionary') }}) using (analyte)
        inner join (select * from {{ ref('int_lab_impute__unit_conventions') }} where may_be_ambiguous) using (analyte)
    ),

    stated_units as (
        select scope_id, analyte, factor as unit_factor, is_converted, min(known_us) as stated_us
        from candidate_results
        where stated_unit != '' and not is_unit_implied
        group by all
    ),

    other_units as (
        select scope_id, analyte, unit_factor, stated_us as from_us, {{ lab_impute.get_unbounded_us() }} as until_us
        from stated_units
        where is_converted

        union all

        select scope_id, analyte, majority_unit_factor, first_us, coalesce(stated_us, {{ lab_impute.get_unbounded_us() }})
        from (
            select scope_id, analyte, majority_unit_factor, min(known_us) as first_us
            from candidate_results
            where majority_unit_factor is not null
            group by all
        )
        left join (select * from stated_units where not is_converted) using (scope_id, analyte)
    )

    select scope_id, raw_time_id, raw_value_id, 'ambiguous_unit' as reason_code, from_us, until_us
    from candidate_results
    inner join other_units using (scope_id, analyte)
    where
        stated_unit = '' and not has_user_unit and converted_value != 0 and not is_outside_limits and known_us < until_us
        and (
            converted_value * unit_factor < series_range[1] * margin or converted_value * unit_factor > series_range[2] / margin
        ) is not true
{%- endmacro %}


{#- SQL for whether `value` times any of the list `factors` lies between `low` and `high`. All are SQL expressions. -#}
{% macro is_within_in_other_unit(value, factors, low, high) -%}
    len(list_filter({{ factors }}, lambda unit_factor: {{ value }} * unit_factor between {{ low }} and {{ high }})) > 0
{%- endmacro %}


{#- SQL for whether `median` is outside `reference_range`, but inside it in a unit that differs by a factor of over two.
    Alone that proves nothing: a bilirubin of 10 can be mg/dL. An analyte with no lower reference limit is seldom
    below an eighth of its upper one. -#}
{% macro is_normal_only_in_other_unit(median) -%}
    ({{ median }} < reference_range[1] or {{ median }} > reference_range[2]) and {{ lab_impute.is_within_in_other_unit(
        median,
        'list_filter(alternative_unit_factors, lambda unit_factor: unit_factor not between 0.5 and 2)',
        'coalesce(reference_range[1], reference_range[2] / 8)',
        'reference_range[2]'
    ) }}
{%- endmacro %}

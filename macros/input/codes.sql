{#- The fixed lists of codes that cleaning gives. SQL and Python match codes, never the English text. A label holds
    nothing from the input, so summaries and logs may show it. docs/cleaning.md documents each list. -#}

{#- Why an input row is rejected: each `reason_code` of lab_impute__rejected, with its label. -#}
{% macro get_rejection_labels() -%}
    {{ return({
        'malformed_row': 'more fields than the header has',
        'missing_analyte': 'no analyte',
        'missing_patient_id': 'no patient_id',
        'missing_collected_at': 'no collected_at',
        'invalid_collected_at': 'collected_at is not a time',
        'invalid_collected_time': 'collected_time is not a time of day',
        'placeholder_collected_at': 'collected_at is a placeholder date',
        'nonexistent_local_time': 'collected_at never happened in lab_impute_time_zone',
        'invalid_available_at': 'available_at is not a time',
        'ambiguous_unit': 'no unit, and other results state another',
        'implausible_without_unit': 'no unit, and implausible',
        'implausible_in_stated_unit': 'implausible in its unit',
        'cancelled_status': 'cancelled or in error',
        'unsupported_value_field': 'the result is in a field that is not read',
        'unknown_qualifier': 'unknown qualifier',
        'contradictory_qualifier': 'the qualifier contradicts the value',
        'contradictory_value_text': 'the number contradicts its text',
        'unit_ruled_out_by_code': 'no unit, and its code rules out the usual one',
        'ambiguous_specimen': 'no specimen, and typical of urine',
        'not_a_number': 'not a number',
        'unconvertible_unit': 'unit cannot be converted',
        'outside_limits': 'outside its limits',
        'sentinel_value': 'a placeholder for no value',
        'withdrawn': 'withdrawn by another report',
        'conflicting_duplicate': 'conflicts with another result of the same time',
    }) }}
{%- endmacro %}


{#- What to check if a run rejects most of its results, by the commonest `reason_code`. -#}
{% macro get_rejection_advice() -%}
    {%- set time_advice = 'Check collected_at in lab_impute_columns, and set lab_impute_date_format or lab_impute_time_unit' -%}
    {%- set value_advice = 'Check value in lab_impute_columns, and lab_impute_decimal_mark' -%}
    {%- set unit_advice = 'Check unit in lab_impute_columns, or set lab_impute_units' -%}
    {%- set qualifier_advice = 'Check qualifier in lab_impute_columns' -%}
    {%- set status_advice = 'Check status in lab_impute_columns, or remove those rows' -%}
    {{ return({
        'malformed_row': 'Quote the fields of lab_impute_input_path that hold its delimiter',
        'missing_analyte': 'Check analyte in lab_impute_columns',
        'missing_patient_id': 'Fill in the ids, or check patient_id in lab_impute_columns',
        'missing_collected_at': 'Fill in the times, or check collected_at in lab_impute_columns',
        'invalid_collected_at': time_advice,
        'invalid_collected_time': 'Check collected_time in lab_impute_columns',
        'placeholder_collected_at': 'Check collected_at in lab_impute_columns',
        'nonexistent_local_time': 'Check lab_impute_time_zone',
        'invalid_available_at': 'Check available_at in lab_impute_columns, or set it to null there',
        'ambiguous_unit': unit_advice,
        'implausible_without_unit': unit_advice,
        'implausible_in_stated_unit': 'Check unit in lab_impute_columns, or set series_range in lab_impute_dictionary',
        'cancelled_status': status_advice,
        'unsupported_value_field': 'Map that field as value in lab_impute_columns',
        'unknown_qualifier': qualifier_advice,
        'contradictory_qualifier': qualifier_advice,
        'contradictory_value_text': value_advice,
        'unit_ruled_out_by_code': unit_advice,
        'ambiguous_specimen': 'Map specimen in lab_impute_columns',
        'not_a_number': value_advice ~ ', or list the numeric analytes in lab_impute_analytes',
        'unconvertible_unit': 'Check unit in lab_impute_columns, or give conversions in lab_impute_dictionary',
        'outside_limits': 'Set lab_impute_units, or limits in lab_impute_dictionary',
        'sentinel_value': 'Remove those rows, or set limits in lab_impute_dictionary if the values are real',
        'withdrawn': status_advice,
        'conflicting_duplicate': 'Map collected_time or specimen in lab_impute_columns, and check its patient_id',
    }) }}
{%- endmacro %}


{#- Why a run excludes an analyte: each `reason_code` of lab_impute__unmapped, with its `reason`. The first three come
    from stg_lab_impute__dictionary, and the others from int_lab_impute__analyte_mappings. -#}
{% macro get_analyte_exclusion_labels() -%}
    {{ return({
        'not_selected': 'not in lab_impute_analytes',
        'not_in_stored_model': 'not in the stored model',
        'whole_blood_assay': 'a whole-blood assay; see lab_impute_include_whole_blood',
        'other_specimen': 'another specimen; list it in lab_impute_analytes',
        'not_in_dictionary': 'not in the dictionary; give its code in lab_impute_dictionary',
    }) }}
{%- endmacro %}


{#- How several reports became one measurement: each `note_code` of int_lab_impute__measurements, with its `note`.
    {0} stands for the number of reports, or for `latest_specimen` the number of specimens. -#}
{% macro get_merge_note_formats() -%}
    {{ return({
        'identical_duplicates': '{0} identical results merged',
        'median_of_duplicates': 'median of close results released together',
        'median_of_date': 'the middle one of {0} results on one date',
        'highest_status': 'corrected: the most final of {0} results',
        'latest_release': 'corrected: the last released of {0} results',
        'most_exact_duplicate': 'the most exact of {0} results released together',
        'latest_specimen': 'the last released of {0} tubes',
    }) }}
{%- endmacro %}


{#- Each `step_code` of lab_impute__cohort, with its `step`. -#}
{% macro get_cohort_step_labels() -%}
    {{ return({
        'read': 'read',
        'rejected': 'rejected',
        'empty': 'empty',
        'merged': 'merged into another',
        'used': 'used',
        'excluded_whole_blood': 'not read: whole-blood assays',
        'excluded_other': 'not read: other codes',
        'too_short_for_backtest': 'not back-tested: fewer than four collections',
        'beyond_backtest_cap': 'not back-tested: beyond the cap',
        'backtested': 'back-tested',
        'not_scored': 'not scored',
        'scored': 'scored',
    }) }}
{%- endmacro %}


{#- SQL for the label of the SQL expression `code`, in `labels`, which is one of the mappings above. Null if it has none. -#}
{% macro look_up_label(code, labels) -%}
    case {{ code }}
        {%- for known_code, label in labels.items() %}
        when '{{ known_code }}' then {{ lab_impute.quote_literal(label) }}
        {%- endfor %}
    end
{%- endmacro %}

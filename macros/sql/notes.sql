{#- The notes that SQL gives a missing cell: each `note_code` with its `note`. Python's methods and the merging of
    duplicates have their own, and docs/tables.md lists them all. `{}` stands for the analyte's maximum gap. -#}
{% macro get_estimate_notes() -%}
    {{ return({
        'never_measured_in_cohort': 'never measured in any series',
        'never_measured_in_series': 'never measured in this series',
        'not_in_training_data': 'not in the data that the model was fitted on',
        'no_similar_rows': 'no similar rows, or no range or nearby result to compare',
        'similar_rows_out_of_range': "the similar rows' mean was outside the nearby results",
        'exceeds_max_gap': 'no measurement within {} hours',
        'before_first_result': 'before the first level of this drug in the series',
    }) }}
{%- endmacro %}


{#- The columns `note` and `note_code`.

    conditions     maps codes of get_estimate_notes to SQL conditions; the first that holds gives the note
    keep_existing  whether a row that meets none keeps the `note` and `note_code` that it has, or else gets null -#}
{% macro choose_note(conditions, keep_existing=true) -%}
    {%- set notes = lab_impute.get_estimate_notes() -%}
    {%- for column in ['note', 'note_code'] %}
        case
            {%- for code, condition in conditions.items() %}
                {%- set text = lab_impute.quote_literal(notes[code] if column == 'note' else code) %}
                when {{ condition }} then {{ lab_impute.format_gap_note(text) if '{}' in text else text }}
            {%- endfor %}
            {{ 'else ' ~ column if keep_existing }}
        end as {{ column }}{{ ',' if not loop.last }}
    {%- endfor %}
{%- endmacro %}


{#- SQL for the literal `text`, with the maximum gap of the column `analyte_id` in place of `{}`. -#}
{% macro format_gap_note(text) -%}
    {%- set hours = "regexp_replace(" ~ lab_impute.get_max_gap_hours() ~ "::varchar, '[.]0$', '')" -%}
    {{ lab_impute.look_up_analyte("replace(" ~ text ~ ", '{}', " ~ hours ~ ")") }}
{%- endmacro %}

{#- Unpivots an auxiliary input that has a row per patient or encounter.

    name             baseline or covariates
    noun             what error messages call one of its columns
    series_relation  series_id, patient_id and encounter_id. The default is int_lab_impute__series, and only then is
                     it an error that no row matches.

    Returns a row per series and column that has a value: series_id, covariate (the column's name), text, and number
    (null unless the text is a plain number). -#}
{% macro unpivot_covariates(name, noun, series_relation=none) -%}
    {%- set series = series_relation or ref('int_lab_impute__series') -%}
    {%- set column_types = lab_impute.get_auxiliary_columns(name, ['patient_id']) if lab_impute.has_path_or_model(name) else {} -%}
    {%- set covariates = column_types | reject('in', ['patient_id', 'encounter_id']) | list -%}
    {%- set var_name = lab_impute.get_auxiliary_var(name) -%}
    {%- if not covariates -%}
        select null::integer as series_id, null::varchar as covariate, null::varchar as text, null::double as number
        where false
    {%- else -%}
        with cells as (
            select series_id, unnest([
                {% for covariate in covariates %}
                    {
                        covariate: {{ lab_impute.quote_literal(covariate) }},
                        text: auxiliary.{{ lab_impute.quote_identifier(covariate) }}::varchar,
                        has_numeric_type: {{ column_types[covariate] != 'VARCHAR' and not column_types[covariate].startswith('ENUM') }}
                    },
                {% endfor %}
            ], max_depth := 2)
            from {{ series }} as series
            inner join {{ lab_impute.get_auxiliary_input(name) }} as auxiliary
                on {{ lab_impute.cast_id_to_text('series.patient_id') }} = {{ lab_impute.cast_id_to_text('auxiliary.patient_id') }}
                {% if 'encounter_id' in column_types %}
                    and (
                        auxiliary.encounter_id is null
                        or {{ lab_impute.cast_id_to_text('series.encounter_id') }} = {{ lab_impute.cast_id_to_text('auxiliary.encounter_id') }}
                    )
                {% endif %}
        ),

        non_null_cells as (
            select distinct * from cells where lower(text) != 'nan'
        ),

        parsed_numbers as (
            {{ lab_impute.parse_numbers('(select distinct text from non_null_cells where not has_numeric_type)') }}
        ),

        validation as (
            select
                case
                    when {{ not flags.EMPTY and not series_relation }} and count(*) = 0
                        then 'No {{ noun }} belongs to any series. Write the ids in {{ var_name }} as in the lab results.'
                    when count(*) > count(distinct row(series_id, covariate))
                        then
                            'A series has two different values of one {{ noun }}. '
                            || 'Give one row for each patient or encounter in {{ var_name }}.'
                end as error_message
            from non_null_cells
        )

        select
            series_id,
            covariate,
            text,
            case
                when not has_numeric_type then if(suffix is null and not has_abnormal_flag, number, null)
                when not regexp_matches(text, '^(true|false|-?inf)$') then try_cast(text as double)
            end as number
        from validation
        left join non_null_cells on true
        left join parsed_numbers using (text)
        where if(error_message is null, series_id is not null, {{ lab_impute.raise_sql_error('error_message') }})
    {%- endif -%}
{%- endmacro %}


{#- A `series_relation` for unpivot_covariates that has a row for each history of the prediction times. -#}
{% macro select_history_ids() -%}
    (
        select distinct history_id as series_id, patient_text as patient_id, encounter_text as encounter_id
        from {{ ref('int_lab_impute__prediction_times') }}
    )
{%- endmacro %}

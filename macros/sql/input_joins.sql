{#- Millions of input rows have few distinct values and times. int_lab_impute__parsed_values and
    int_lab_impute__parsed_times parse each once, and keep the input's columns under the prefix raw_ to join on. -#}

{#- The input's columns that decide a row's analyte. -#}
{% macro get_analyte_key_columns() -%}
    {{ return(['analyte', 'specimen', 'unit']) }}
{%- endmacro %}


{#- The input's columns that a raw_value_id stands for. -#}
{% macro get_value_key_columns() -%}
    {{ return(lab_impute.get_analyte_key_columns() + [
        'value', 'has_numeric_type', 'value_text', 'comment', 'unsupported_value_field', 'qualifier', 'status', 'reader_reason_code'
    ]) }}
{%- endmacro %}


{#- The input's columns that a raw_time_id stands for. -#}
{% macro get_time_key_columns() -%}
    {{ return(['patient_id', 'encounter_id', 'collected_at', 'collected_time', 'available_at']) }}
{%- endmacro %}


{#- A select list that gives each of `columns`, of the relation named `input`, the prefix raw_. -#}
{% macro alias_raw_columns(columns) -%}
    {%- for column in columns %}{{ ', ' if not loop.first }}input.{{ column }} as raw_{{ column }}{% endfor -%}
{%- endmacro %}


{#- SQL for an integer id of the raw_ `columns`. It follows their order, so that it is the same in each query if a
    project makes the model a view. -#}
{% macro generate_raw_id(columns) -%}
    row_number() over (order by raw_{{ columns | join(', raw_') }})::integer
{%- endmacro %}


{#- A null-safe join condition between `columns` of the relation named `input` and the raw_ columns of `relation`. -#}
{% macro match_raw_columns(relation, columns) -%}
    {%- for column in columns %}
        {{ 'and' if not loop.first }} input.{{ column }} is not distinct from {{ relation }}.raw_{{ column }}
    {%- endfor %}
{%- endmacro %}


{#- A query for the rows of stg_lab_impute__input, except those of excluded analytes. -#}
{% macro select_included_rows() -%}
    {%- set exclusions = '(select * from ' ~ ref('int_lab_impute__analyte_mappings') ~ ' where exclusion_code is not null)' -%}
    select input.*
    from {{ ref('stg_lab_impute__input') }} as input
    {%- if lab_impute.may_have_rows(exclusions) %}
        anti join {{ exclusions }} as exclusions
            on {{ lab_impute.match_raw_columns('exclusions', lab_impute.get_analyte_key_columns()) }}
    {%- endif %}
{%- endmacro %}


{#- A query for the raw_time_id and raw_value_id of each included input row, and its `extra_columns`. Equal rows give
    equal pairs. -#}
{% macro select_row_ids(extra_columns=[]) -%}
    {%- set models = {
        'parsed_values': (ref('int_lab_impute__parsed_values'), lab_impute.get_value_key_columns()),
        'parsed_times': (ref('int_lab_impute__parsed_times'), lab_impute.get_time_key_columns()),
    } -%}
    select raw_time_id, raw_value_id{% for column in extra_columns %}, input.{{ column }}{% endfor %}
    from {{ ref('stg_lab_impute__input') }} as input
    {%- for name, (relation, columns) in models.items() %}
        inner join {{ relation }} as {{ name }}
            on {{ lab_impute.match_raw_columns(name, lab_impute.drop_null_columns(columns)) }}
    {%- endfor %}
{%- endmacro %}


{#- `columns` of stg_lab_impute__input without those that are null throughout, which would only slow a join down. The
    first is always kept. -#}
{% macro drop_null_columns(columns) -%}
    {%- set rows = lab_impute.fetch_rows(
        'select count(' ~ columns | join('), count(') ~ ') from ' ~ ref('stg_lab_impute__input')
    ) -%}
    {%- set used_columns = [] -%}
    {%- for column in columns -%}
        {%- do used_columns.append(column) if loop.first or not rows or rows[0][loop.index0] -%}
    {%- endfor -%}
    {{ return(used_columns) }}
{%- endmacro %}


{#- Whether `column` of `relation` has any value. False while dbt only parses or compiles. -#}
{% macro has_non_null_value(relation, column) -%}
    {{ return(lab_impute.fetch_rows('select 1 from ' ~ relation ~ ' where ' ~ column ~ ' is not null limit 1') | length > 0) }}
{%- endmacro %}

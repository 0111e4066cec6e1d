{#- Keeps the synthetic demo and real input apart: the demo replaces no real table, and its models serve no real run. -#}
{% macro is_demo_run() -%}
    {{ return(project_name == 'lab_impute' and not lab_impute.has_input()) }}
{%- endmacro %}


{#- Called before a run of `selected_names` changes anything. `is_demo` says whether the database was built from the
    demo, and is none if it holds no input. -#}
{% macro separate_demo_from_real_input(selected_names, is_demo) -%}
    {%- if not lab_impute.is_demo_run() -%}
        {%- do lab_impute.delete_demo_models(is_demo) if 'stg_lab_impute__input' in selected_names -%}
    {%- elif is_demo is false and ('stg_lab_impute__input' in selected_names or 'lab_impute__rejected' in selected_names) -%}
        {%- do lab_impute.raise_run_error(
            'The synthetic demo would replace the tables of this database, which may hold real results. '
            ~ 'To update them, name the input: lab-impute run FILE, or lab_impute_input_path for dbt. '
            ~ 'For the demo, choose another database: --db demo.duckdb, or LAB_IMPUTE_DB=demo.duckdb for make and dbt.'
        ) -%}
    {%- endif -%}
{%- endmacro %}


{% macro delete_demo_models(is_demo) -%}
    {%- set model_table = lab_impute.find_model_relation('lab_impute__model') -%}
    {#- 0.2.0 kept the demo's models beside the real ones. The demo has 25 analytes. -#}
    {%- set is_demo_model = 'true' if is_demo else lab_impute.has_demo_patients() ~ ' and json_array_length(analytes) = 25' -%}
    {#- The demo does not run in another project, where `dbt clone` can make the table a view. -#}
    {%- if model_table and project_name == 'lab_impute'
        and run_query('select 1 from ' ~ model_table ~ ' where ' ~ is_demo_model ~ ' limit 1').rows | length -%}
        {%- call lab_impute.execute_and_commit() %}delete from {{ model_table }} where {{ is_demo_model }}{% endcall -%}
        {%- do log('Discarded the stored models that were fitted on the synthetic demo.', info=true) -%}
    {%- endif -%}
{%- endmacro %}


{#- `is_demo` for a database whose status does not record it, as before 0.3.0. False unless the demo is certain: the
    tables are whole, their summary says so, and no stored model was fitted on other patients. -#}
{% macro infer_is_demo(is_whole) -%}
    {%- set summary = lab_impute.find_model_relation('lab_impute__summary') -%}
    {%- set model_table = lab_impute.find_model_relation('lab_impute__model') -%}
    {%- if not (summary or model_table or lab_impute.find_model_relation('stg_lab_impute__input')) %}{{ return(none) }}{% endif -%}
    {%- if not (is_whole and summary and model_table) %}{{ return(false) }}{% endif -%}
    {{ return(run_query(
        'select 1 from ' ~ summary ~ " where message = 'No input is named, so this is synthetic demo data.'"
        ~ ' and not exists (from ' ~ model_table ~ ' where not ' ~ lab_impute.has_demo_patients() ~ ')'
    ).rows | length > 0) }}
{%- endmacro %}


{#- SQL for whether a row of lab_impute__model has format 2 and the list of patients of the demo of 0.2.0. -#}
{% macro has_demo_patients() -%}
    if(format_version = 2, md5(parameters ->> 'patients') is not distinct from '85980aa7ed6c6e99543c2ed15e993b15', false)
{%- endmacro %}

{#- Each Python model's pre-hook, read by lab_impute.drivers.dbt_adapter. dbt gives a Python model no vars, and a
    table of settings would be stale whenever a selection left it out, so they go in a variable of the connection. -#}
{% macro pass_driver_state() -%}
    {%- if execute -%}
        {%- set state = {
            'vars': lab_impute.get_package_vars(),
            'version': lab_impute.get_package_version(),
            'is_dbt': dbt_version is defined,
            'is_empty_run': true if flags.EMPTY else false,
            'writes_own_table': model.config.materialized == 'lab_impute_python',
            'has_previous_table': load_cached_relation(this) is not none,
        } -%}
        {%- if flags.EMPTY and 'model.lab_impute.int_lab_impute__analytes' in model.depends_on.nodes -%}
            {#- --empty hides the rows of every ref, but the analytes determine the columns. -#}
            {%- set analytes = lab_impute.get_model_node('int_lab_impute__analytes').relation_name -%}
            {%- set rows = lab_impute.fetch_rows('select column_name from ' ~ analytes ~ ' order by analyte_id') -%}
            {%- do state.update({'empty_run_columns': rows | map(attribute=0) | list}) -%}
        {%- endif -%}
        {#- YAML and not JSON, because a var may be a date. -#}
        set variable lab_impute_state = {{ lab_impute.quote_literal(toyaml(state)) }}
    {%- endif -%}
{%- endmacro %}


{#- Every var with the package's prefix, misspelt and nested ones included, so that Python can refuse those. -#}
{% macro get_package_vars() -%}
    {%- set project_vars = adapter.config.vars.to_dict() -%}
    {%- set names = project_vars | list + project_vars.get('lab_impute', {}) | list + adapter.config.cli_vars | list -%}
    {%- set values = {'lab_impute': 'nested'} if 'lab_impute' in adapter.config.cli_vars else {} -%}
    {%- for name in names if (name | lower).startswith('lab_impute_') -%}
        {%- do values.update({name: var(name, none)}) -%}
    {%- endfor -%}
    {{ return(values) }}
{%- endmacro %}

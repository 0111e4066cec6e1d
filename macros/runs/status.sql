{#- lab_impute__status says whether all tables describe the same input. They are replaced one by one, so the run's
    hooks maintain it, and a killed run leaves what the first hook wrote.

    status             `whole` or `half built`
    outdated           models that do not follow from the current tables of their ancestors
    building           models that the run in progress may replace or make outdated
    input_fingerprint  see drop_stale_relations
    up_to_date         while half built, the models that follow from the current input, unless they are in `building`
    is_demo            whether the input is the synthetic demo; null before any input has been read
    was_demo           during a run, the `is_demo` to restore if the run fails before it replaces the input -#}
{% macro get_status_table() -%}
    {%- set node, affixes = lab_impute.get_model_node('lab_impute__imputed'), lab_impute.get_alias_affixes() -%}
    {%- set name = affixes.prefix ~ 'lab_impute__status' ~ affixes.suffix -%}
    {{ return({'database': node.database, 'schema': node.schema, 'name': name}) }}
{%- endmacro %}


{#- The status as a mapping of its columns, with a default for each that the database does not have. -#}
{% macro read_status() -%}
    {%- set table = lab_impute.get_status_table() -%}
    {%- set status = {
        'status': none, 'outdated': [], 'building': [], 'input_fingerprint': none, 'up_to_date': [], 'is_demo': none,
        'was_demo': none,
    } -%}
    {#- The adapter's cache does not have a table that a hook created. -#}
    {%- if lab_impute.list_schema_relations(table) | selectattr('name', 'eq', table.name) | list -%}
        {%- set relation = lab_impute.quote_schema(table) ~ '.' ~ lab_impute.quote_identifier(table.name) -%}
        {%- do status.update(fromjson(run_query('select to_json(whole_row)::varchar from ' ~ relation ~ ' as whole_row').rows[0][0])) -%}
    {%- endif -%}
    {%- do status.update({'is_demo': lab_impute.infer_is_demo(status.status == 'whole')}) if status.is_demo is none -%}
    {{ return(status) }}
{%- endmacro %}


{% macro write_status(status) -%}
    {%- set table = lab_impute.get_status_table() -%}
    {%- call lab_impute.execute_and_commit() -%}
        create schema if not exists {{ lab_impute.quote_schema(table) }};
        create or replace table {{ lab_impute.quote_schema(table) }}.{{ lab_impute.quote_identifier(table.name) }} as
        select
            {{ lab_impute.quote_literal(status.status) }} as status,
            {{ status.outdated | unique | sort }}::varchar[] as outdated,
            {{ status.building }}::varchar[] as building,
            {{ lab_impute.quote_literal(status.input_fingerprint) }} as input_fingerprint,
            {{ status.up_to_date | unique | sort }}::varchar[] as up_to_date,
            {{ tojson(status.is_demo) }}::boolean as is_demo,
            {{ tojson(status.was_demo) }}::boolean as was_demo
    {%- endcall -%}
{%- endmacro %}


{#- `previous` is the result of read_status. -#}
{% macro mark_half_built(selected_names, previous) -%}
    {%- set enabled_names = lab_impute.get_package_models() | map(attribute='name') | list -%}
    {%- set was_whole = previous.status == 'whole' -%}
    {%- do lab_impute.write_status({
        'status': 'half built',
        'outdated': previous.outdated + previous.building,
        'building': lab_impute.add_built_descendants(selected_names),
        'input_fingerprint': previous.input_fingerprint if was_whole else none,
        'up_to_date': enabled_names if was_whole
            else enabled_names | select('in', previous.up_to_date) | reject('in', previous.building) | list,
        'is_demo': lab_impute.is_demo_run() if 'stg_lab_impute__input' in selected_names else previous.is_demo,
        'was_demo': previous.is_demo,
    }) -%}
{%- endmacro %}


{#- `success_by_model` says of each selected model whether it was built. Returns whether the tables are now whole. -#}
{% macro update_run_status(success_by_model) -%}
    {%- set previous = lab_impute.read_status() -%}
    {%- set outdated = previous.outdated -%}
    {%- set built = success_by_model.items() | selectattr(1) | map(attribute=0) | list -%}
    {#- A run that fails before it has read the input has replaced no result. -#}
    {%- set has_failed_early = not success_by_model.get('stg_lab_impute__input', true) -%}
    {%- if not has_failed_early -%}
        {%- set outdated = (outdated + success_by_model | list + lab_impute.add_built_descendants(built)) | reject('in', built) | list -%}
    {%- endif -%}
    {%- set outdated = lab_impute.get_package_models() | map(attribute='name') | select('in', outdated) | list -%}
    {#- A model that was built from an outdated one is outdated too. -#}
    {%- set outdated = lab_impute.add_built_descendants(outdated) -%}
    {%- set has_new_results = built | length == success_by_model | length and ('stg_lab_impute__input' in built or 'lab_impute__summary' in built) -%}
    {%- do lab_impute.write_status({
        'status': 'half built' if outdated else 'whole',
        'outdated': outdated,
        'building': [],
        'input_fingerprint': lab_impute.drop_stale_relations(previous.input_fingerprint) if has_new_results else previous.input_fingerprint,
        'up_to_date': (previous.up_to_date + built) | reject('in', outdated) | list if outdated else [],
        'is_demo': previous.was_demo if has_failed_early else previous.is_demo,
        'was_demo': none,
    }) -%}
    {{ return(not outdated) }}
{%- endmacro %}


{#- Runs the body of a call block. run_query would not do: an adapter's lookup may have opened a transaction, which
    dbt would roll back. -#}
{% macro execute_and_commit() -%}
    {%- set sql = caller() -%}
    {%- call statement('status') %}{{ sql }}{% endcall -%}
    {%- do adapter.commit() -%}
{%- endmacro %}


{#- The models `names`, and those downstream of them that the database holds. -#}
{% macro add_built_descendants(names) -%}
    {%- set other_nodes = lab_impute.get_package_models() | rejectattr('name', 'in', names) | list -%}
    {%- set visited, built = names | list, [] -%}
    {#- A breadth-first search: `visited` grows during the loop. -#}
    {%- for name in visited -%}
        {%- for node in other_nodes if 'model.lab_impute.' ~ name in node.depends_on.nodes and node.name not in visited -%}
            {%- do visited.append(node.name) -%}
            {%- do built.append(node.name) if adapter.get_relation(node.database, node.schema, node.alias) -%}
        {%- endfor -%}
    {%- endfor -%}
    {{ return(names + built) }}
{%- endmacro %}

{#- Several users share a schema. A test copies this file to macros/. -#}
{% macro generate_alias_name(custom_alias_name=none, node=none) -%}
    {{ custom_alias_name or node.name }}{{ env_var('ALIAS_SUFFIX') }}
{%- endmacro %}

{#- SQL for whether the expression `time_us` is before lab_impute_fit_before. True if that is not set. -#}
{% macro is_before_cutoff(time_us) -%}
    {%- set fit_before = lab_impute.get_setting('fit_before') -%}
    {%- if fit_before is none -%}
        true
    {%- elif fit_before is number -%}
        {#- A cutoff too large to convert is beyond every time. -#}
        coalesce({{ time_us }} < {{ lab_impute.convert_number_to_us(fit_before) }}, {{ fit_before > 0 }})
    {%- else -%}
        {{ time_us }} < epoch_us({{ lab_impute.convert_to_utc(lab_impute.quote_literal(fit_before) ~ '::timestamp') }})
    {%- endif -%}
{%- endmacro %}

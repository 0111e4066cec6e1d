{#- Regular steps, for the grid and for prediction times. `step_hours` is a Jinja number, and the other arguments are
    SQL expressions. Step `index` starts at the microsecond nearest to `index` widths from the origin, so a width
    that is not a whole number of microseconds, such as 1/7 hour, never drifts. -#}

{#- The width of a step in microseconds, as [numerator, denominator]. -#}
{% macro get_step_fraction(step_hours) -%}
    {#- By Dirichlet's approximation theorem, some denominator up to this gives a numerator within its reciprocal. -#}
    {%- set max_denominator = 1000 -%}
    {%- set width_us = [lab_impute.convert_hours_to_fractional_us(step_hours), 1] | max -%}
    {%- for denominator in range(1, max_denominator + 1) -%}
        {%- set numerator = (width_us * denominator) | round | int -%}
        {%- if loop.last or (width_us * denominator - numerator) | abs <= 1 / max_denominator -%}
            {{ return([numerator, denominator]) }}
        {%- endif -%}
    {%- endfor -%}
{%- endmacro %}


{#- SQL for the microseconds from the origin to the start of step `index`, which may be negative. -#}
{% macro compute_step_offset_us(index, step_hours) -%}
    {%- set numerator, denominator = lab_impute.get_step_fraction(step_hours) -%}
    {%- if denominator == 1 -%}
        ({{ index }})::bigint * {{ numerator }}
    {%- else -%}
        {{ lab_impute.divide_to_floor('(' ~ index ~ ')::hugeint * ' ~ 2 * numerator ~ ' + ' ~ denominator, 2 * denominator) }}
    {%- endif -%}
{%- endmacro %}


{#- SQL for the index of the last step that starts at or before `offset_us` from the origin. -#}
{% macro compute_step_index(offset_us, step_hours) -%}
    {%- set numerator, denominator = lab_impute.get_step_fraction(step_hours) -%}
    {{ lab_impute.divide_to_floor('(' ~ offset_us ~ ')::hugeint * ' ~ 2 * denominator ~ ' + ' ~ (denominator - 1), 2 * numerator) }}
{%- endmacro %}


{#- SQL for the floor of an integer `dividend` over a positive `divisor`, as a BIGINT. DuckDB's // rounds toward zero. -#}
{% macro divide_to_floor(dividend, divisor) -%}
    (({{ dividend }} - if({{ dividend }} < 0, {{ divisor - 1 }}, 0)) // {{ divisor }})::bigint
{%- endmacro %}

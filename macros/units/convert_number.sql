{#- SQL for `number` * `factor` + `addend`, without digits that would move it across a cut-off. A creatinine of
    106 umol/L is 1.1991 mg/dL by arithmetic, but it was never measured to that precision, and 1.2 is a cut-off.

    The product becomes one of the list `cutoffs`, or else a number of two significant digits, if it equals that both
    to three significant digits and within the rounding of `number`. All arguments are SQL expressions. -#}
{% macro convert_number(number, factor, addend, cutoffs) -%}
    {%- set product = '(' ~ number ~ ' * ' ~ factor ~ ' + ' ~ addend ~ ')' -%}
    {%- set decimal_count = 'length(rtrim(split_part(try_cast(' ~ number ~ " as decimal(38, 12))::varchar, '.', 2), '0'))" -%}
    coalesce(
        list_filter(
            list_append({{ cutoffs }}, printf('%.2g', {{ product }})::double),
            lambda cutoff: 2 * abs(cutoff - {{ product }}) < least(
                abs({{ factor }}) * pow(10, -{{ decimal_count }}), pow(10, floor(log10(nullif(abs({{ product }}), 0))) - 2)
            ) and {{ product }} != 0
        )[1],
        {# Twelve digits, so that 0.421 L/L is 42.1 % and not 42.099999999999994. #}
        printf('%.12g', {{ product }})::double
    )
{%- endmacro %}

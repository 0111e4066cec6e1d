{#- Rubin's rules. Public: see docs/multiple-imputation.md.

    relation     has one row per draw and group
    estimate     the column, or an expression, with that draw's estimate
    variance     likewise its variance: the squared standard error
    group_by     a list of columns, such as a regression's terms
    complete_df  the degrees of freedom had nothing been missing; none means a large sample

    Returns one row per group, with `group_by`, draws, estimate, standard_error, total_variance, df, the 95% interval
    `lower` and `upper`, and fmi, the fraction of missing information. -#}
{% macro pool(relation, estimate='estimate', variance='variance', group_by=[], complete_df=none) -%}
    {%- set groups = [group_by] if group_by is string else group_by -%}
    with analyses as (
        select
            {% for column in groups %}{{ column }}, {% endfor %}
            if(isfinite(({{ estimate }})::double + ({{ variance }})::double), ({{ estimate }})::double, null) as draw_estimate,
            ({{ variance }})::double as draw_variance,
            ({{ 'null' if complete_df is none else complete_df }})::double as draw_df
        from {{ relation }}
    ),

    pooled as (
        select
            {% for column in groups %}{{ column }}, {% endfor %}
            count(*) as pooled_draw_count,
            -- Leaving out a draw whose analysis failed would understate the variance, so one failure voids the group.
            if(count(draw_estimate) = count(*), avg(draw_estimate), null) as pooled_estimate,
            if(count(draw_estimate) = count(*), avg(draw_variance), null) as within_variance,
            var_samp(draw_estimate) * (1 + 1 / count(*)) as between_variance,
            if(isfinite(min(draw_df)), min(draw_df), null) as pooled_complete_df
        from analyses
        {{ 'group by ' ~ groups | join(', ') if groups }}
    ),

    variance_ratios as (
        select
            *,
            within_variance + between_variance as total_variance,
            if(total_variance = 0, 0, between_variance / total_variance) as missing_fraction,
            -- Barnard and Rubin's degrees of freedom, as a reciprocal so that draws which all agree give no infinity.
            missing_fraction * missing_fraction / nullif(pooled_draw_count - 1, 0)
            + if(pooled_complete_df is null, 0, (pooled_complete_df + 3) / nullif((pooled_complete_df + 1) * pooled_complete_df * (1 - missing_fraction), 0)) as inverse_df,
            {{ lab_impute.compute_t_quantile_975('inverse_df') }} * sqrt(total_variance) as margin
        from pooled
    )

    select
        {% for column in groups %}{{ column }}, {% endfor %}
        pooled_draw_count as draws,
        pooled_estimate as estimate,
        sqrt(total_variance) as standard_error,
        total_variance,
        1 / nullif(inverse_df, 0) as df,
        pooled_estimate - margin as lower,
        pooled_estimate + margin as upper,
        missing_fraction + (1 - missing_fraction) * 2 * inverse_df / (1 + 3 * inverse_df) as fmi
    from variance_ratios
{%- endmacro %}


{#- SQL for the 97.5th percentile of Student's t, which DuckDB lacks, to a relative 1e-8. `inverse_df` is an
    expression for 1 / df. Null below a quarter of a degree of freedom.
    With s = 1 / (1 + df), the polynomial interpolates (1 - s) ln t at Chebyshev nodes of s in 0..0.8. -#}
{% macro compute_t_quantile_975(inverse_df) -%}
    {%- set coefficients = [
        3.1357142294594e-05, -1.2466331401979e-05, -0.00026697982123209, 3.1041054880368e-05, 0.0011577132658693,
        0.00041213413105827, -0.0030185215598928, -0.0028006107477738, 0.0046739870879541, 0.0088100191075689,
        -0.0023155407807991, -0.017109340381975, -0.007558468540292, 0.024256454562169, 0.028293536019715,
        -0.02469361986697, -0.06026896322623, 0.06032670392229, 0.36738853295212, 0.68268992166913, 1.0767196824293,
    ] -%}
    case when {{ inverse_df }} <= 4 then exp((1 + {{ inverse_df }}) * list_reduce(
        {{ coefficients }}::double[],
        lambda total, coefficient: total * (2.5 * {{ inverse_df }} / (1 + {{ inverse_df }}) - 1) + coefficient
    )) end
{%- endmacro %}


{#- A post-hook that creates the table macro lab_impute__pool(per_draw), for those who query without dbt. `per_draw`
    names a table with the columns term, estimate, variance and complete_df. -#}
{% macro create_pool_function() -%}
    create or replace macro {{ lab_impute.quote_schema(model) }}.lab_impute__pool(per_draw) as table
    {{ lab_impute.pool('query_table(per_draw)', group_by=['term'], complete_df='complete_df') }}
{%- endmacro %}

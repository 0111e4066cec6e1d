{% set per_draw %}
    (
        select draw, avg(sodium) as estimate, var_samp(sodium) / count(*) as variance
        from {{ ref('lab_impute__draws_wide') }}
        where collected_at = timestamp '2024-01-01'
        group by draw
    )
{% endset %}

{{ lab_impute.pool(per_draw, complete_df=29) }}

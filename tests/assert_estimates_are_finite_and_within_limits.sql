with estimates as (
    select analyte, value, sd, lower, upper from {{ ref('lab_impute__imputed') }}
    union all
    select analyte, value, sd, lower, upper from {{ ref('lab_impute__estimates') }}
),

-- A percentage's fitted limit does not hold for a series whose own results lie beyond it.
limits as (
    select
        analyte,
        if(min_value < lower_limit, min_accepted, lower_limit) as lower_limit,
        if(max_value > upper_limit, max_accepted, upper_limit) as upper_limit
    from {{ ref('int_lab_impute__analytes') }}
    left join (
        select analyte_id, min(value) as min_value, max(value) as max_value
        from {{ ref('int_lab_impute__measurements') }}
        group by analyte_id
    ) using (analyte_id)
)

select analyte, count(*) as cell_count
from estimates
inner join limits using (analyte)
where
    not isfinite(value)
    or not isfinite(sd + lower + upper)
    or least(value, lower) < lower_limit
    or greatest(value, upper) > upper_limit
    or lower > upper
group by analyte

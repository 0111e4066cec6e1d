{{ config(severity='warn') }}

{% set min_series_count = 5 %}  {# with fewer, a few sick patients move the median #}

-- A change of unit or assay moves nearly every series. New and changed series are also checked separately, since
-- they are too few to move the cohort's median.
with stored_analytes as (
    {{ lab_impute.select_stored_analytes() }}
),

latest_results as (
    select series_id, analyte_id, arg_max(value, row_id) as latest_value
    from {{ ref('int_lab_impute__measurements') }}
    group by series_id, analyte_id
),

scoped_results as (
    select *, unnest(if(change = 'unchanged', ['all series'], ['all series', 'new or changed series'])) as scope
    from latest_results
    inner join {{ ref('int_lab_impute__changes') }} using (series_id)
)

select analyte, scope, usual_low, usual_high, median(latest_value) as current_median
from scoped_results
inner join {{ ref('lab_impute__analytes') }} using (analyte_id)
inner join stored_analytes using (analyte)
group by analyte, scope, usual_low, usual_high
having count(*) >= {{ min_series_count }} and current_median not between usual_low and usual_high

{{ config(materialized='view', enabled=lab_impute.has_backtest()) }}

-- A reliability diagram: the predicted probabilities of an abnormal result, binned, against the observed fractions.

{% set bin_count = 5 %}  {# few, since most predictions are near 0 or 1 and the middle bins are small #}

with predictions as (
    select
        mask,
        method,
        metric_label,
        unnest(['below', 'above']) as side,
        unnest([p_below, p_above]) as probability,
        unnest([is_below, is_above])::integer as outcome,
        unnest([last_value < low_threshold, last_value > high_threshold])::integer as last_value_outcome
    from {{ ref('int_lab_impute__backtest_errors') }}
),

binned_predictions as (
    select *, least(floor({{ bin_count }} * probability), {{ bin_count }} - 1) as bin_index from predictions
    where probability is not null and outcome is not null
)

select
    mask,
    method,
    coalesce(metric_label, 'overall') as analyte,
    side,
    bin_index / {{ bin_count }} as p_from,
    (bin_index + 1) / {{ bin_count }} as p_to,
    count(*) as n,
    avg(probability) as stated,
    avg(outcome) as observed,
    avg((probability - outcome) * (probability - outcome)) as brier,
    -- Without a last value, the result is predicted to be normal.
    avg(abs(coalesce(last_value_outcome, 0) - outcome)) as brier_of_last_value
from binned_predictions
group by mask, method, side, bin_index, rollup(metric_label)
order by mask, method, metric_label nulls first, side, bin_index

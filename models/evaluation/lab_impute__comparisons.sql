{{ config(enabled=lab_impute.has_backtest()) }}

with permutation_tests as (
    select * from {{ ref('int_lab_impute__permutation_tests') }}
)

-- Each pair once, with the method of the smaller median deviation first.
select
    mask,
    if(difference <= 0, permutation_tests.method, permutation_tests.other_method) as method,
    if(difference <= 0, permutation_tests.other_method, permutation_tests.method) as other_method,
    analyte,
    n,
    -- Subtracted from 0, since negating 0 would give -0.
    0 - abs(permutation_tests.difference) as difference,
    p_value
from permutation_tests
order by all

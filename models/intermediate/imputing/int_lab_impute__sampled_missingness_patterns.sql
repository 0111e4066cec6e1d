{{ config(enabled=lab_impute.has_backtest()) }}

-- The results that `order` and `never` would hide. A unit, which is a collection under `order` and a series under
-- `never`, loses the analytes that another random unit lacks. So the masks copy the data's own missingness patterns.

-- depends_on: {{ ref('int_lab_impute__analytes') }}
{% set count_rows = lab_impute.fetch_rows('select count(*) from ' ~ ref('int_lab_impute__analytes').render()) %}
{% set analyte_count = count_rows[0][0] | int if count_rows else 0 %}
{% set attempt_count = 10 %}  {# to find a pattern that hides something, and leaves half #}
{# One unit in this many is masked, so that most of a fold stays as it was observed. #}
{% set order_period, never_period = 4, 3 %}
{% set order_fold = lab_impute.get_fold('order') %}
{% set seed = lab_impute.get_setting('seed') %}

with backtest_series as (
    select * from {{ ref('int_lab_impute__backtest_series') }}
),

results as materialized (
    select series_id, row_id, analyte_id from {{ ref('int_lab_impute__measurements') }}
    semi join backtest_series using (series_id)
),

filled_analytes as (
    select analyte_id from {{ ref('int_lab_impute__analytes') }}
    where {{ lab_impute.is_filled_when_unmeasured() }}
),

unit_results as not materialized (
    select {{ order_fold }} as fold, {{ order_period }} as sampling_period, row_id as unit_id, * from results
    union all
    select {{ lab_impute.get_fold('never') }}, {{ never_period }}, first_row_id, results.*
    from results
    inner join backtest_series using (series_id)
    where exists (select 1 from filled_analytes)
),

units as materialized (
    select
        fold,
        unit_id,
        sampling_period,
        analyte_bits,
        {{ lab_impute.compute_stable_hash(['series_key', 'unit_id - first_row_id', 'fold', seed]) }} as unit_hash,
        row_number() over (partition by fold order by sample_rank, unit_id) - 1 as unit_index,
        count(*) over (partition by fold) as unit_count
    from (
        select
            fold,
            sampling_period,
            unit_id,
            series_id,
            bitstring_agg(analyte_id, 0, {{ analyte_count }}) as analyte_bits
        from unit_results
        group by all
    )
    inner join backtest_series using (series_id)
),

-- Double hashing: two 28-bit fields of one hash give the start and the stride of the units to try as the source.
attempts as (
    select
        fold,
        unit_id,
        unit_hash,
        analyte_bits,
        attempt_index,
        ((unit_hash >> 36)::bigint + attempt_index * ((unit_hash >> 8) % {{ 2 ** 28 }})::bigint)
        % unit_count as unit_index
    from units
    cross join (select unnest(range({{ attempt_count }})) as attempt_index)
    where unit_hash % sampling_period = 0
),

masked_analytes as (
    select fold, unit_id, unit_hash, arg_min(absent_bits, attempt_index) as masked_bits
    from (
        select attempts.*, attempts.analyte_bits & ~pattern_sources.analyte_bits as absent_bits
        from attempts
        inner join units as pattern_sources using (fold, unit_index)
    )
    where bit_count(absent_bits) > 0 and 2 * bit_count(absent_bits) <= bit_count(analyte_bits)
    group by fold, unit_id, unit_hash
)

select
    fold,
    series_id,
    row_id,
    analyte_id,
    case
        when fold = {{ order_fold }} then null
        when analyte_id not in (select analyte_id from filled_analytes) then 'not filled where it was never measured'
        -- A series' estimates of such an analyte are nearly equal, so scoring all would only overweight long series.
        when
            row_id != arg_min(row_id, {{ lab_impute.compute_stable_hash(['unit_hash', 'row_id - unit_id']) }})
                over (partition by fold, unit_id, analyte_id)
            then 'another result of the series stands for it'
    end as exclusion_reason
from unit_results
inner join masked_analytes using (fold, unit_id)
where get_bit(masked_bits, analyte_id) = 1

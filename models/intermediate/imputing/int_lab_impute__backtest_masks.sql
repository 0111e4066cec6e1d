{{ config(enabled=lab_impute.has_backtest()) }}

-- Chooses the results that each mask hides, and those of them that are scored. The papers' masks (cell, panel and
-- last) use the core series, and `days` a sample of them. The pattern masks (order and never) add series for the rare
-- analytes.

{% set max_series_count = lab_impute.get_setting('backtest_encounters') %}
{% set min_result_count = lab_impute.get_min_series_result_count() %}
{% set min_panel_size = 3 %}  {# fewer results are single tests, and not a panel #}
{% set target_scored_count = 300 %}  {# of an analyte: they determine its error to about 5% #}
{% set order_fold = lab_impute.get_fold('order') %}
{% set seed = lab_impute.get_setting('seed') %}

with backtest_series as (
    select * from {{ ref('int_lab_impute__backtest_series') }}
),

measurements as not materialized (
    select series_id, row_id, analyte_id, value, qualifier, available_us
    from {{ ref('int_lab_impute__measurements') }}
),

pattern_results as (
    select * from {{ ref('int_lab_impute__sampled_missingness_patterns') }}
),

catalog_size as (
    select count(distinct analyte_id) as analyte_count from measurements
),

-- Which results are hidden depends on ids and times alone, never on a value.
core_results as materialized (
    select
        measurements.*,
        {{ lab_impute.compute_stable_hash(['series_key', 'row_id - first_row_id', seed]) }} as row_hash,
        {{ lab_impute.compute_stable_hash(['row_hash', 'analyte_id']) }} as cell_hash,
        count(*) over (partition by row_id) as row_result_count,
        row_result_count >= least({{ min_panel_size }}, analyte_count) as is_panel
    from measurements
    inner join backtest_series using (series_id)
    cross join catalog_size
    where is_core
),

random_choices as (
    select
        *,
        row_id = arg_min(row_id, cell_hash) filter (where qualifier is null) over by_analyte as is_chosen_cell,
        row_id = arg_min(row_id, row_hash) filter (where is_panel) over by_series as is_chosen_panel,
        max(row_id) filter (where is_panel) over by_series as last_panel_row_id,
        count(*) over by_analyte as series_result_count,
        max(value) over by_analyte - min(value) over by_analyte as series_range
    from core_results
    window by_series as (partition by series_id), by_analyte as (partition by series_id, analyte_id)
),

paper_masks as (
    select
        masks.fold,
        masks.mask,
        random_choices.*,
        case masks.mask
            when 'cell' then is_chosen_cell and series_result_count >= {{ min_result_count }}
            when 'panel' then is_chosen_panel
            when 'last' then row_id >= last_panel_row_id
        end is true as is_hidden
    from random_choices
    cross join (
        values
        ({{ lab_impute.get_fold('cell') }}, 'cell'),
        ({{ lab_impute.get_fold('panel') }}, 'panel'),
        ({{ lab_impute.get_fold('last') }}, 'last')
    ) as masks (fold, mask)
),

paper_folds as materialized (
    select
        * replace (if(qualifier is null, series_range, null) as series_range),
        -- As in a real gap, no result that was ordered with this one stays visible.
        mask = 'panel' or (mask = 'cell' and row_result_count = 1) as resembles_real_gap,
        case
            when not is_hidden then null
            when mask = 'last' and row_id > last_panel_row_id then 'later than the last whole collection'
            when series_result_count < {{ min_result_count }} then 'fewer than four results of the analyte'
            when count(distinct value) filter (where not is_hidden) over by_analyte < 2
                then 'the visible results are all equal'
        end as exclusion_reason
    from paper_masks
    window by_analyte as (partition by fold, series_id, analyte_id)
),

-- The series that can add scored results to an analyte's verdict, with the number that the series before them add.
-- A verdict pools the papers' results that resemble real gaps with those of `order`, so they count in its fold.
contributions as (
    select
        fold,
        series_id,
        analyte_id,
        is_core,
        collection_count,
        sum(count(*)) over (partition by fold, analyte_id order by is_core desc, sample_rank asc)
        - count(*) as preceding_count
    from (
        select fold, series_id, analyte_id from pattern_results where exclusion_reason is null
        union all
        select {{ order_fold }}, series_id, analyte_id from paper_folds
        where resembles_real_gap and is_hidden and exclusion_reason is null
    )
    inner join backtest_series using (series_id)
    group by fold, series_id, analyte_id, is_core, collection_count, sample_rank
),

-- The core comes first. Other series follow while the cap allows, starting with those of the rarest analytes.
series_priorities as (
    select
        if(is_core, -1, min(preceding_count)) as priority,
        row_number() over by_priority <= {{ max_series_count }}
        and sum(collection_count) over by_priority - collection_count
        < {{ lab_impute.get_collection_budget_per_series() }} * {{ max_series_count }} as is_within_cap
    from backtest_series
    left join (select series_id, preceding_count from contributions) using (series_id)
    group by series_id, is_core, collection_count, sample_rank
    having priority is not null
    window by_priority as (order by priority, sample_rank)
),

-- An added series is scored only on the analytes that need it. For the others it would bias the sample toward
-- sicker patients.
accepted_contributions as (
    select fold, series_id, analyte_id
    from contributions
    where
        is_core
        or preceding_count
        < (select least(min(priority), {{ target_scored_count }}) from series_priorities where not is_within_cap)
),

pattern_series as (
    select fold, series_id from accepted_contributions
    union
    select fold, series_id from backtest_series cross join (select distinct fold from pattern_results) where is_core
),

pattern_folds as (
    select
        fold,
        if(fold = {{ order_fold }}, 'order', 'never') as mask,
        measurements.*,
        fold = {{ order_fold }} as resembles_real_gap,
        pattern_results.row_id is not null as is_hidden,
        if(
            is_hidden and accepted_contributions.fold is null,
            coalesce(pattern_results.exclusion_reason, 'the series was added for a rarer analyte'),
            pattern_results.exclusion_reason
        ) as exclusion_reason
    from pattern_series
    inner join measurements using (series_id)
    left join pattern_results using (fold, series_id, row_id, analyte_id)
    left join accepted_contributions using (fold, series_id, analyte_id)
),

days_fold as (
    select
        {{ lab_impute.get_fold('days') }} as fold,
        'days' as mask,
        measurements.*,
        true as resembles_real_gap,
        is_hidden,
        case
            when not is_hidden then null
            when bool_and(is_hidden) over (partition by series_id, analyte_id)
                then 'no result of the analyte stays visible in the series'
            -- As on a daily grid, a day's value is its last result.
            when row_id < max(row_id) over (partition by series_id, analyte_id, day_index)
                then 'not the last result of its day'
        end as exclusion_reason
    from measurements
    inner join {{ ref('int_lab_impute__backtest_day_runs') }} using (series_id, row_id)
),

all_folds as (
    select
        fold, mask, series_id, row_id, analyte_id, value, qualifier, available_us, series_range,
        resembles_real_gap, is_hidden, exclusion_reason
    from paper_folds
    union all by name
    select * from pattern_folds
    union all by name
    select * from days_fold
),

fully_hidden_analytes as (
    select fold, analyte_id, 'no series has another result of the analyte' as analyte_exclusion_reason
    from all_folds
    group by fold, analyte_id
    having bool_and(is_hidden)
)

select
    all_folds.* replace (coalesce(exclusion_reason, analyte_exclusion_reason) as exclusion_reason),
    is_hidden and exclusion_reason is null and analyte_exclusion_reason is null as is_scored
from all_folds
left join fully_hidden_analytes using (fold, analyte_id)
order by fold, row_id, analyte_id

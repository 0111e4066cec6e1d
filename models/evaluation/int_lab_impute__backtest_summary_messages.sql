{{ config(materialized='view', enabled=lab_impute.has_backtest()) }}

-- The summary's lines on the back-test, in the order of `position`.

{% set method = lab_impute.get_setting('method') %}
{% set max_error_ratio = 0.97 %}  {# to the chosen method's error: a gain under 3% is not worth a change of method #}
{% set significance_level = 0.05 %}  {# the conventional one #}
{% set min_abnormal_count = 100 %}  {# for a percentage with one decimal #}
{% set min_fallback_share = 0.0005 %}  {# less would be written as 0.0% #}

with overall_metrics as (
    select
        *,
        if(nrmsd is null, 'error in rank', 'nRMSD') as metric_name,
        coalesce(nrmsd, mae_rank) as error,
        case
            when fallback_share = 1 then format(' A fallback made all of {}''s estimates.', method)
            when fallback_share >= {{ min_fallback_share }}
                then format(' A fallback made {:.1f}% of {}''s estimates.', least(100 * fallback_share, 99.9), method)
            else ''
        end as fallback_note
    from {{ ref('lab_impute__accuracy') }}
    where analyte = 'overall'
),

selected_metrics as (
    select
        *,
        list_position(['cell', 'panel', 'last', 'order', 'never', 'days'], mask) as mask_index,
        [
            'single results', 'whole collections', 'last collections', 'tests that are ordered together',
            'all of a series'' results of a test', 'runs of days'
        ][mask_index] as mask_description
    from overall_metrics
    where method = {{ lab_impute.quote_literal(method) }}
),

-- Clearly better: a smaller error, and a smaller median deviation that the permutation test confirms.
better_methods as (
    select
        selected.mask,
        -- A method ties with its fallback if that made all of its estimates, and the fallback is then named.
        arg_min(other.method, (other.error, other.fallback_share, other.method)) as better_method,
        arg_min(other.fallback_note, (other.error, other.fallback_share, other.method)) as better_fallback_note,
        min(other.error) as better_error
    from selected_metrics as selected
    inner join overall_metrics as other
        on selected.mask = other.mask and other.error < {{ max_error_ratio }} * selected.error
    inner join {{ ref('lab_impute__comparisons') }} as comparisons
        on
            selected.mask = comparisons.mask
            and other.method = comparisons.method
            and selected.method = comparisons.other_method
    where comparisons.analyte = 'overall' and comparisons.p_value < {{ significance_level }} and selected.is_enough
    group by selected.mask
),

reliability as (
    select * from {{ ref('lab_impute__reliability') }}
),

table_counts as (
    select table_name, sum(estimate_count)::bigint as estimate_count, sum(untested_count)::bigint as untested_count
    from {{ ref('int_lab_impute__estimate_counts') }}
    group by table_name
),

verdict_counts as (
    select
        verdict,
        count(*) as analyte_count,
        list_position(['reliable', 'rough guide', 'unreliable', 'not enough to judge'], verdict) as verdict_index
    from reliability
    group by verdict
)

select
    10 + mask_index as position,
    'backtest' as topic,
    format('Hiding {} ({:,} scored): ', mask_description, selected.n) || if(
        selected.is_enough,
        format(
            '{} {:.3f}{}{}.',
            selected.metric_name,
            selected.error,
            coalesce(format(', against {:.3f} for linear', linear.error), ''),
            coalesce(format('; coverage of the 95% intervals {:.1f}%', 100 * selected.coverage), '; no intervals')
        ) || selected.fallback_note,
        'not enough to judge.'
    ) as message,
    'mask_accuracy' as message_code
from selected_metrics as selected
left join overall_metrics as linear
    on selected.mask = linear.mask and linear.method = 'linear' and selected.method != 'linear'
union all
select
    20 + mask_index,
    'rival',
    format(
        '{} did clearly better than {{ method }} on {}: {} {:.3f} against {:.3f}.',
        better_method, mask_description, metric_name, better_error, error
    ) || better_fallback_note,
    'better_method'
from better_methods
inner join selected_metrics using (mask)
union all
select
    30,
    'reliability',
    'Analytes by verdict: ' || string_agg(format('{:,} {}', analyte_count, verdict), '; ' order by verdict_index)
    || '. lab_impute__reliability says why.',
    'verdict_counts'
from verdict_counts
union all
select
    35,
    'reliability',
    'Estimates beyond what the back-test tested: ' || string_agg(
        format(
            '{:,} of {:,} ({:.1f}%) in lab_impute__{}',
            untested_count, estimate_count, 100 * untested_count / estimate_count, table_name
        ),
        '; ' order by table_name desc
    ) || '.',
    'untested_estimates'
from table_counts
union all
select
    40,
    'reliability',
    format(
        'Of {:,} hidden results that were abnormal, {:,} ({:.1f}%) had a predicted probability under 10%.',
        sum(abnormal)::bigint, sum(abnormal_missed)::bigint, 100 * sum(abnormal_missed) / sum(abnormal)
    ),
    'missed_abnormal_results'
from reliability
having sum(abnormal) >= {{ min_abnormal_count }}
union all
select
    50,
    'warning',
    'Nothing was back-tested: that takes a series with four differing results of an analyte.',
    'empty_backtest'
where not exists (select 1 from selected_metrics)
{% if not lab_impute.get_setting('refit') %}
    union all
    select
        9,
        'backtest',
        'The back-test grades the stored model, with no new fit. ' || if(
            count_if(is_fitted) > 0,
            format(
                'Its fit saw the patients of {:,} of the {:,} back-tested series, so the figures may be optimistic.',
                count_if(is_fitted)::bigint, count(*)
            ),
            'The figures may be optimistic if it was fitted on these patients, of which this database has no record.'
        ),
        'stored_model_backtest'
    from (
        select
            patient_key in (
                select patient_key from {{ ref('int_lab_impute__fitted_patients') }}
                inner join {{ ref('int_lab_impute__fitted_model') }} using (model_id)
            ) as is_fitted
        from {{ ref('int_lab_impute__series') }}
        where series_id in (select series_id from {{ ref('int_lab_impute__backtest_targets') }})
    )
    having count(*) > 0
{% endif %}

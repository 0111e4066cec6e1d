-- Replays each history's results in order of release, so that a feature sees only what was known at its time.
-- The collection window does not apply here: it would let a later specimen move an earlier result's time.

{{ config(enabled=lab_impute.has_features()) }}

{% set history_times = ref('int_lab_impute__history_times') %}
{% set unit_rejections = ref('int_lab_impute__history_unit_rejections') %}
{% set result_key = 'history_id, collected_us, analyte_id' %}
{% set reports %}
    (
        select * exclude (reason_code)
        from {{ ref('int_lab_impute__plausibility') }}
        inner join {{ history_times }} using (raw_time_id)
        inner join {{ ref('int_lab_impute__report_values') }} using (raw_value_id)
        where value is not null or retraction_type is not null
    )
{% endset %}
{# Beyond this many times, the replay takes less time to plan than to rule out. #}
{% set max_checked_time_count = 10000 %}
{% set needs_replay = lab_impute.may_have_rows(unit_rejections)
    or lab_impute.may_have_rows('(select 1 from ' ~ history_times ~ ' offset ' ~ max_checked_time_count ~ ')')
    or lab_impute.may_have_rows('(select 1 from ' ~ reports ~ ' group by ' ~ result_key ~ ' having count(*) > 1)') %}

with reports as materialized {{ reports }},

{% if needs_replay %}
    rejected_intervals as (
        select * from reports
        inner join {{ unit_rejections }} using (scope_id, raw_time_id, raw_value_id)
        where value is not null
    ),

    changing_results as (
        select {{ result_key }} from reports
        group by all
        having count(*) > 1

        union

        select {{ result_key }} from rejected_intervals
    ),

    -- A list aggregate would be shorter, but DuckDB would hold one list per result and cannot spill it.
    version_times as materialized (
        select {{ result_key }}, available_us as version_us
        from reports
        semi join changing_results using ({{ result_key }})

        union

        select {{ result_key }}, greatest(available_us, unnest([from_us, until_us])) from rejected_intervals
    ),

    -- Each version is resolved from the reports that had been released, and were not rejected, at its time.
    version_reports as materialized (
        select released_reports.*
        from (select * from reports inner join version_times using ({{ result_key }})) as released_reports
        where
            available_us <= version_us and not exists (
                select 1 from rejected_intervals
                where
                    released_reports.scope_id = rejected_intervals.scope_id
                    and released_reports.raw_time_id = rejected_intervals.raw_time_id
                    and released_reports.raw_value_id = rejected_intervals.raw_value_id
                    and version_us >= from_us and version_us < until_us
            )
    ),

    resolved_reports as (
        {{ lab_impute.resolve_duplicates('version_reports', result_key.split(', ') + ['version_us']) }}
    ),

    resolved_versions as (
        select distinct {{ result_key }}, version_us, resolved_value, resolved_qualifier
        from version_times
        left join resolved_reports using ({{ result_key }}, version_us)
        where version_us < {{ lab_impute.get_unbounded_us() }}
    ),

    result_versions as (
        select {{ result_key }}, available_us, value, qualifier
        from reports
        anti join changing_results using ({{ result_key }})
        where value is not null

        union all

        select {{ result_key }}, version_us, resolved_value, resolved_qualifier
        from resolved_versions
        window by_release as (partition by {{ result_key }} order by version_us)
        qualify
            resolved_value is distinct from lag(resolved_value) over by_release
            or resolved_qualifier is distinct from lag(resolved_qualifier) over by_release
    )
{% else %}
    result_versions as (
        select * from reports where value is not null
    )
{% endif %}

select
    history_id,
    collected_us,
    available_us,
    analyte_id,
    value,
    qualifier
from result_versions
order by history_id

{#- A query for the summary's lines on the encounters and the grid. It has no rows if the run has neither.

    position  the first line's sort key; the others follow within 1 of it

    Returns position, topic, message and message_code. -#}
{% macro render_encounter_summary(position) -%}
    select null::double as position, null::varchar as topic, null::varchar as message, null::varchar as message_code
    where false
    {%- if lab_impute.has_path_or_model('encounters') %}
        union all
        select
            {{ position }},
            'encounters',
            format('Matched {:,} series to an encounter', anchored_count) || concat_ws(
                '; ',
                '',
                if(
                    span_count > anchored_count,
                    format('{:,} have no started_at, and start at their first collection', span_count - anchored_count),
                    null
                ),
                if(
                    series_count > span_count,
                    format('{:,} lie outside their patient''s encounters, and get no steps', series_count - span_count),
                    null
                )
            ) || '.',
            'matched_encounters'
        from (
            select count(*) as span_count, count(started_us) as anchored_count
            from ({{ lab_impute.select_series_spans() }})
        )
        cross join (select count(*) as series_count from {{ ref('int_lab_impute__series') }})
        union all
        select
            {{ position }} + 0.1,
            'warning',
            format('Encounters that end before they start, and so run to their last collection: {:,}.', count(*)),
            'reversed_encounters'
        from {{ ref('int_lab_impute__encounters') }}
        where is_reversed
        having count(*) > 0
    {%- endif -%}
    {%- if lab_impute.has_grid() %}
        union all
        select
            {{ position }} + 0.2,
            'grid',
            format(
                'Built lab_impute__grid with {:,} steps{}.',
                (select count(*) from {{ ref('lab_impute__grid_wide') }}),
                if(outside_count > 0, format('; {:,} results lie outside them', outside_count::bigint), '')
            ),
            'grid_counts'
        from (
            select (select count(*) from {{ ref('int_lab_impute__measurements') }}) - sum(results) as outside_count
            from {{ ref('lab_impute__grid') }}
        )
    {%- endif -%}
{%- endmacro %}

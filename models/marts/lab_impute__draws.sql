{{ config(
    materialized='view',
    enabled=lab_impute.has_draws(),
    post_hook={'sql': '{{ lab_impute.create_pool_function() }}', 'transaction': false}
) }}

-- A view, so that each measurement is stored once and not once for each draw.
select
    draw::integer as draw,
    patient_id,
    encounter_id,
    collected_at,
    analyte,
    coalesce(draws[draw], measurement) as value,
    status,
    series_encounter_id
from (select *, unnest(range(1, draw_count + 1)) as draw from {{ ref('lab_impute__draw_lists') }}) as unnested_draws

{{ config(enabled=lab_impute.has_similarity()) }}

-- The similarity method's estimates: the weighted mean of the nearest donors, if it is near the series' own results.

{% set indices = lab_impute.fetch_group_indices() %}
{% set width = lab_impute.get_setting('similarity_distance_width') %}
{% set slope = 4 %}  {# of the bell on distances: steep, so that donors beyond its width have little weight #}
{% set tolerance = '1e-7' %}  {# so that a float's rounding cannot move an estimate out of the accepted range #}

with candidates as not materialized (
    select * from {{ ref('int_lab_impute__similarity_candidates') }}
),

missing_cells as (
    select search_id, series_id, row_id, index_in_group
    from {{ lab_impute.select_with_search_id('int_lab_impute__missing_cells') }}
),

results as not materialized (
    select * from {{ lab_impute.select_with_search_id('int_lab_impute__normalised_measurements') }}
    where series_range is not null
),

neighbors as not materialized (
    select
        search_id,
        row_id,
        index_in_group,
        {{ lab_impute.unpack_neighbor_id('neighbor') }} as donor_id,
        {{ lab_impute.unpack_neighbor_distance('neighbor') }}
        - {{ lab_impute.unpack_neighbor_distance('nearest') }} as excess_distance
    from (select * exclude (neighbors), neighbors[1] as nearest, unnest(neighbors) as neighbor from candidates)
),

donor_values as materialized (
    select distinct
        search_id,
        row_id as donor_id,
        unnest([{{ indices | join(', ') }}]) as index_in_group,
        unnest([now_{{ indices | join(', now_') }}]) as normalised_value
    from {{ ref('int_lab_impute__similarity_blocks') }}
    where not is_target
),

donor_means as (
    select search_id, row_id, index_in_group, sum(weight * normalised_value) / sum(weight) as normalised_value
    from (select *, {{ lab_impute.compute_bell_weight('excess_distance', width, slope) }} as weight from neighbors)
    left join donor_values using (search_id, donor_id, index_in_group)
    group by search_id, row_id, index_in_group
),

-- Equation 3: the range of the results within two rows, extended by a quarter of their interquartile range.
accepted_ranges as (
    select
        nearby.search_id,
        nearby.target_id as row_id,
        nearby.index_in_group,
        any_value(results.fold) as fold,
        any_value(results.analyte_id) as analyte_id,
        any_value(series_min) as series_min,
        any_value(series_range) as series_range,
        quantile_cont(normalised_value, [0.25, 0.75]) as quartiles,
        min(normalised_value) - 0.25 * (quartiles[2] - quartiles[1]) as min_accepted,
        max(normalised_value) + 0.25 * (quartiles[2] - quartiles[1]) as max_accepted
    from (
        select * exclude (row_id), row_id as target_id, row_id + unnest([-2, -1, 1, 2]) as row_id from missing_cells
    ) as nearby
    inner join results using (search_id, series_id, row_id, index_in_group)
    group by nearby.search_id, nearby.target_id, nearby.index_in_group
)

select
    fold,
    row_id,
    analyte_id,
    case
        when normalised_value between min_accepted - {{ tolerance }} and max_accepted + {{ tolerance }}
            then series_min + series_range * normalised_value
    end as value
from donor_means
inner join accepted_ranges using (search_id, row_id, index_in_group)

{{ config(enabled=lab_impute.has_similarity()) }}

-- Puts each target, a row with a missing cell, in a block with the donors that it will be compared with.

{% set indices = lab_impute.fetch_group_indices() %}
{% set dimension_count = 3 * indices | length %}
{% set missing_cells = lab_impute.select_with_search_id('int_lab_impute__missing_cells') %}
{% set count_rows = lab_impute.fetch_rows(
    'select count(*) from ' ~ ref('int_lab_impute__similarity_rows')
    ~ ' semi join ' ~ missing_cells ~ ' using (search_id, row_id)'
) %}
{% set target_count = count_rows[0][0] | int if count_rows else 0 %}
{% set block_size, block_count, pool_size = lab_impute.compute_block_sizes(target_count) %}
{% set min_donor_fraction = 0.75 %}  {# of the analytes: a sparse row would be close to every other #}
{% set iteration_count = 2 %}  {# of k-means: the first gains the most #}
{% set sample_size = 50 * block_count %}  {# enough rows to locate each centroid #}
{% set min_targets_per_block = 10 %}  {# a block costs as much to copy as to search that often #}
{% set decimals = 4 %}  {# so that the order of a parallel sum cannot change which donors are nearest #}
{% set seed = lab_impute.get_setting('seed') %}

with target_rows as (
    select search_id, row_id, bit_or({{ lab_impute.get_analyte_bit() }}) as missing_bits
    from {{ missing_cells }}
    group by search_id, row_id
),

series as (
    select * from {{ ref('int_lab_impute__series') }}
),

collections as (
    select * from {{ ref('int_lab_impute__collections') }}
),

wide_rows as not materialized (
    select * from {{ ref('int_lab_impute__similarity_rows') }}
),

search_statistics as (
    select
        search_id,
        0 {% for index in indices %} + (count(value_{{ index }}) > 0)::integer {% endfor %} as group_analyte_count,
        -- Between two random rows.
        0 {% for index in indices %} + 2 * coalesce(var_pop(value_{{ index }}), 0) {% endfor %} as mean_square_distance,
        round(sqrt(mean_square_distance), {{ decimals }})::float as rms_distance
    from wide_rows
    group by search_id
),

-- At either end of a series, a row is its own neighbor.
linked_rows as (
    select
        search_id,
        row_id,
        analyte_count,
        analyte_bits,
        group_analyte_count,
        rms_distance,
        greatest(row_id - 1, first_row_id) as before_id,
        least(row_id + 1, first_row_id + series.collection_count - 1) as after_id,
        collected_us,
        series.patient_key,
        {{ lab_impute.compute_stable_hash(['series_key', 'row_id - first_row_id', seed]) }} as row_hash
    from wide_rows
    inner join search_statistics using (search_id)
    inner join collections using (row_id)
    inner join series using (series_id)
),

trajectories as not materialized (
    select
        linked_rows.*,
        {% for side in ['now', 'before', 'after'] %}
            {% for index in indices %}
                coalesce({{ side }}_row.value_{{ index }}, 0) as {{ side }}_{{ index }},
                ({{ side }}_row.value_{{ index }} is not null)::float as has_{{ side }}_{{ index }},
            {% endfor %}
        {% endfor %}
        ({{ lab_impute.convert_us_to_hours('linked_rows.collected_us - before_collection.collected_us') }})::float
            as hours_before,
        ({{ lab_impute.convert_us_to_hours('after_collection.collected_us - linked_rows.collected_us') }})::float
            as hours_after
    from linked_rows
    inner join collections as before_collection on before_id = before_collection.row_id
    inner join collections as after_collection on after_id = after_collection.row_id
    inner join wide_rows as now_row on linked_rows.search_id = now_row.search_id and linked_rows.row_id = now_row.row_id
    left join wide_rows as before_row on linked_rows.search_id = before_row.search_id and before_id = before_row.row_id
    left join wide_rows as after_row on linked_rows.search_id = after_row.search_id and after_id = after_row.row_id
),

targets as materialized (
    select * from trajectories inner join target_rows using (search_id, row_id)
),

donor_pool as (
    select search_id, row_id
    from linked_rows
    where analyte_count >= {{ min_donor_fraction }} * group_analyte_count
    {% if lab_impute.get_setting('similarity_blocking') %}
        qualify row_number() over (partition by search_id order by row_hash) <= {{ pool_size }}
    {% endif %}
),

donors as materialized (
    select *, 0 as missing_bits from trajectories semi join donor_pool using (search_id, row_id)
),

{% if lab_impute.get_setting('similarity_blocking') and block_count > 1 %}
    -- Blocking: targets are grouped by their nearest centroid, and compared only with the donors nearest to that.
    -- The centroids start as random targets, and k-means on a sample moves them.
    target_vectors as not materialized (
        select search_id, row_id, {{ lab_impute.build_trajectory_vector(indices) }} as vector from targets
    ),

    donor_vectors as (
        select search_id, row_id, {{ lab_impute.build_trajectory_vector(indices) }} as vector from donors
    ),

    sampled_vectors as materialized (
        select *
        from target_vectors
        inner join (
            select search_id, row_id, row_number() over (partition by search_id order by row_hash) as sample_rank
            from targets
            qualify sample_rank <= {{ sample_size }}
        ) using (search_id, row_id)
    ),

    centroids_0 as (
        select search_id, sample_rank as block_id, vector from sampled_vectors
        qualify
            sample_rank
            <= least({{ block_count }}, count(*) over (partition by search_id) // {{ min_targets_per_block }} + 1)
    ),

    {% for iteration in range(iteration_count) %}
        centroids_{{ iteration + 1 }} as (
            select search_id, block_id, list(mean order by axis)::float[{{ dimension_count }}] as vector
            from (
                select search_id, block_id, axis, round(avg(vector[axis]), {{ decimals }}) as mean
                from sampled_vectors
                inner join (
                    {{ lab_impute.select_nearest_centroids('sampled_vectors', 'centroids_' ~ iteration) }}
                ) using (search_id, row_id)
                cross join (select unnest(generate_series(1, {{ dimension_count }})) as axis)
                group by search_id, block_id, axis
            )
            group by search_id, block_id
        ),
    {% endfor %}

    target_blocks as materialized (
        {{ lab_impute.select_nearest_centroids('target_vectors', 'centroids_' ~ iteration_count) }}
    ),

    {% set neighbor = lab_impute.pack_neighbor('array_distance(centroid.vector, donor.vector)', 'donor.row_id') %}
    donor_blocks as (
        select centroid.search_id, centroid.block_id, unnest(min({{ neighbor }}, {{ block_size }})) as neighbor
        from centroids_{{ iteration_count }} as centroid
        inner join donor_vectors as donor on centroid.search_id = donor.search_id
        group by centroid.search_id, centroid.block_id
    )

    select true as is_target, targets.*, target_blocks.block_id
    from targets
    inner join target_blocks using (search_id, row_id)
    union all
    select false, donors.*, donor_blocks.block_id
    from donor_blocks
    inner join donors
        on
            donor_blocks.search_id = donors.search_id
            and {{ lab_impute.unpack_neighbor_id('neighbor') }} = donors.row_id
{% else %}
    -- An exact search: one block for each partition, and each has every donor.
    block_ids as (select unnest(range({{ lab_impute.get_search_partition_count() }})) as block_id)

    select true as is_target, *, row_id % {{ lab_impute.get_search_partition_count() }} as block_id from targets
    union all
    select false, * from donors cross join block_ids
{% endif %}

{{ config(enabled=lab_impute.has_similarity()) }}

-- For each missing cell, the nearest donors in its block that are of another patient and have the analyte.

{% set indices = lab_impute.fetch_group_indices() %}
{% set neighbor_count = 50 %}  {# the bell gives those beyond them little weight #}
{% set max_cell_count = 200000 %}  {# of a slice: their lists fit well within the least memory that DuckDB is given #}
{% set slices = lab_impute.configure_slices(
    ['int_lab_impute__similarity_blocks'], max_cell_count, cell_count='sum(bit_count(missing_bits))'
) %}
{% set partition_count = lab_impute.get_search_partition_count() %}
{% set distance = lab_impute.compute_trajectory_distance(indices) %}

with blocks as not materialized (
    select * from {{ ref('int_lab_impute__similarity_blocks') }}
),

group_indices (index_in_group) as (
    values ({{ indices | join('), (') }})
)

{% for partition_index in range(partition_count) %}
    {% set is_in_partition = 'block_id % ' ~ partition_count ~ ' = ' ~ partition_index %}
    {{ 'union all' if not loop.first }}
    select search_id, row_id, index_in_group, min(neighbor, {{ neighbor_count }}) as neighbors
    from (
        select
            target.search_id,
            target.row_id,
            target.missing_bits & donor.analyte_bits as fillable_bits,
            {{ lab_impute.pack_neighbor(distance, 'donor.row_id') }} as neighbor
        from (
            select * from blocks where is_target and {{ is_in_partition }} and {{ lab_impute.is_in_slice(slices) }}
        ) as target
        inner join (select * from blocks where not is_target and {{ is_in_partition }}) as donor
            on target.search_id = donor.search_id and target.block_id = donor.block_id
        where target.patient_key != donor.patient_key
    )
    -- Not a join to the missing cells, for which DuckDB may choose to hold all the pairs in memory.
    cross join group_indices
    where (fillable_bits & {{ lab_impute.get_analyte_bit() }}) != 0
    group by search_id, row_id, index_in_group
    having neighbors is not null
{% endfor %}

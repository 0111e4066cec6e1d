{#- The nearest-neighbor search of the similarity method. Each fold and group of analytes is a separate search, in
    which an analyte is identified by its `index_in_group`. -#}


{#- A subquery for the rows of the model `model_name` that are searched, with `search_id` and the columns of
    int_lab_impute__analyte_groups. The model has `fold`, `analyte_id` and `is_compared`. A series that never had an
    analyte has no range to scale by, so those missing cells are left out. -#}
{% macro select_with_search_id(model_name) -%}
    {%- set max_group_count = 4096 -%}  {#- more than a run can have analytes, so that the ids are distinct -#}
    (
        select *, ({{ max_group_count }} * fold + group_id)::integer as search_id
        from {{ ref(model_name) }}
        inner join {{ ref('int_lab_impute__analyte_groups') }} using (analyte_id)
        where
            {{ lab_impute.is_imputed_fold() if lab_impute.get_setting('method') == 'similarity' else 'is_compared' }}
            {{ 'and locf is not null' if model_name == 'int_lab_impute__missing_cells' }}
    )
{%- endmacro %}


{#- The distinct values of `index_in_group`, in order and as text. While dbt parses, ['0']. -#}
{% macro fetch_group_indices() -%}
    {%- set rows = lab_impute.fetch_rows(
        'select distinct index_in_group from ' ~ ref('int_lab_impute__analyte_groups').render() ~ ' order by 1'
    ) -%}
    {{ return(rows | map(attribute=0) | map('int') | map('string') | list or ['0']) }}
{%- endmacro %}


{#- SQL for the bit of the column `index_in_group`, in a bit set of analytes. -#}
{% macro get_analyte_bit() -%}
    (1::integer << index_in_group)
{%- endmacro %}


{#- For `target_count` target rows, a list of: the donors in a block, the number of blocks, and the donors in the pool
    from which all blocks are taken. Larger blocks lose less accuracy, so they are as large as a fixed number of
    comparisons allows. -#}
{% macro compute_block_sizes(target_count) -%}
    {%- set max_block_size = 8000 -%}  {#- enough that a small cohort is searched exactly -#}
    {%- set min_block_size = 400 -%}  {#- smaller blocks raise the error on a sparse cohort by over 1% -#}
    {%- set pool_size = 32000 -%}  {#- a block cannot hold what a larger pool would add -#}
    {%- set max_block_count = 192 -%}  {#- every target is compared with each block's centroid -#}
    {#- The pairs of a target and a donor to compare: a few seconds' work, or less if the method is not the chosen one. -#}
    {%- set comparison_budget = 25000000 if lab_impute.get_setting('method') == 'similarity' else 10000000 -%}
    {%- set overhead_per_target = 600 -%}  {#- the work outside a target's block, in comparisons -#}
    {%- set total_block_rows = min_block_size * max_block_count -%}  {#- fixed, so that large blocks are few -#}
    {%- set affordable_size = comparison_budget // (target_count + 1) - overhead_per_target -%}
    {%- set block_size = [[affordable_size, min_block_size] | max, max_block_size] | min -%}
    {%- if block_size == max_block_size %}{{ return([block_size, 1, block_size]) }}{% endif -%}
    {{ return([block_size, [total_block_rows // block_size, max_block_count] | min, pool_size]) }}
{%- endmacro %}


{#- DuckDB gives one thread to a scan of under 120,000 rows, however costly each is, but runs the branches of a union
    in parallel. So the blocks are searched in this many partitions. Each adds to the planning time. -#}
{% macro get_search_partition_count() -%}
    {{ return(2) }}
{%- endmacro %}


{#- A query that assigns each row of the CTE `vectors` (search_id, row_id, vector) to the nearest of the CTE
    `centroids` (search_id, block_id, vector). Returns search_id, row_id and block_id. -#}
{% macro select_nearest_centroids(vectors, centroids) -%}
    {%- set neighbor = lab_impute.pack_neighbor('array_distance(target.vector, centroid.vector)', 'block_id') -%}
    select
        target.search_id,
        target.row_id,
        {{ lab_impute.unpack_neighbor_id('min(' ~ neighbor ~ ')') }} as block_id
    from {{ vectors }} as target
    inner join {{ centroids }} as centroid on target.search_id = centroid.search_id
    group by target.search_id, target.row_id
{%- endmacro %}


{#- SQL for the expressions `distance` and `neighbor_id` in one bigint that sorts by distance, so that min(x, n)
    keeps the nearest n cheaply. The distance is scaled by 2^24 to keep a float's precision, and the id takes the
    lowest 31 bits. -#}
{% macro pack_neighbor(distance, neighbor_id) -%}
    ((({{ distance }}) * {{ 2 ** 24 }})::bigint * {{ 2 ** 31 }} + {{ neighbor_id }})
{%- endmacro %}


{% macro unpack_neighbor_id(neighbor) -%}
    ({{ neighbor }} % {{ 2 ** 31 }})::integer
{%- endmacro %}


{% macro unpack_neighbor_distance(neighbor) -%}
    ({{ neighbor }} // {{ 2 ** 31 }} / {{ 2 ** 24 }})
{%- endmacro %}

-- Groups the analytes that are ordered together, since mice and similarity need rows that are mostly complete.

{% set max_group_size = 20 %}  {# the papers' analytes stay in one group, and so does a metabolic panel #}
{% set sampled_row_count = 20000 %}  {# enough to estimate which analytes are ordered together #}

with analytes as (
    select analyte_id from {{ ref('int_lab_impute__analytes') }}
),

catalog_size as (
    select count(*) > {{ max_group_size }} as needs_groups from analytes
),

sampled_results as materialized (
    select row_id, analyte_id
    from {{ ref('int_lab_impute__measurements') }}
    where
        (select needs_groups from catalog_size)
        and row_id % (select count(*) // {{ sampled_row_count }} + 1 from {{ ref('int_lab_impute__collections') }}) = 0
),

result_counts as (
    select analyte_id, count(*) as result_count from sampled_results
    group by analyte_id
),

analyte_pairs as (
    select results.analyte_id, other_results.analyte_id as other_id, count(*) as shared_row_count
    from sampled_results as results
    inner join sampled_results as other_results using (row_id)
    group by all
),

-- An analyte's representative is the most frequent one, possibly itself, with a Jaccard index of at least a half.
representatives as (
    select analyte_pairs.analyte_id, arg_max(other_id, (other_counts.result_count, other_id)) as representative_id
    from analyte_pairs
    inner join result_counts on analyte_pairs.analyte_id = result_counts.analyte_id
    inner join result_counts as other_counts on analyte_pairs.other_id = other_counts.analyte_id
    where 2 * shared_row_count >= result_counts.result_count + other_counts.result_count - shared_row_count
    group by analyte_pairs.analyte_id
),

clusters as (
    select
        analyte_id,
        if(needs_groups, coalesce(representative_id, analyte_id), 0) as cluster_id,
        row_number() over (partition by cluster_id order by analyte_id) - 1 as index_in_cluster
    from analytes
    cross join catalog_size
    left join representatives using (analyte_id)
)

select
    analyte_id,
    (dense_rank() over (order by cluster_id, index_in_cluster // {{ max_group_size }}) - 1)::smallint as group_id,
    (index_in_cluster % {{ max_group_size }})::smallint as index_in_group
from clusters
order by analyte_id

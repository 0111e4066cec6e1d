{{ config(enabled=lab_impute.has_similarity()) }}

-- Pivots the normalised results to one row per search and collection.

select
    search_id,
    row_id,
    {% for index in lab_impute.fetch_group_indices() %}
        any_value(normalised_value::float) filter (where index_in_group = {{ index }}) as value_{{ index }},
    {% endfor %}
    count(*) as analyte_count,
    bit_or({{ lab_impute.get_analyte_bit() }}) as analyte_bits
from {{ lab_impute.select_with_search_id('int_lab_impute__normalised_measurements') }}
where normalised_value is not null
group by search_id, row_id

-- The clean results: each cell's only report, or the value that its duplicates resolve to.

-- depends_on: {{ ref('int_lab_impute__input_checks') }}
{% set has_duplicates = lab_impute.may_have_rows(ref('int_lab_impute__duplicates')) %}

with reports as (
    select * from {{ ref('int_lab_impute__reports') }}
),

{% if has_duplicates %}
    duplicates as (
        select * from {{ ref('int_lab_impute__duplicates') }}
    ),
{% endif %}

measurements as (
    select
        row_id,
        series_id,
        analyte_id,
        available_us,
        value,
        qualifier,
        1 as report_count,
        null::varchar as note,
        null::varchar as note_code
    from reports
    {% if has_duplicates %}
        anti join duplicates using (row_id, analyte_id)
    {% endif %}
    where value is not null

    {% if has_duplicates %}
        union all

        select distinct
            row_id, series_id, analyte_id, available_us, value, qualifier, report_count, cell_note, cell_note_code
        from duplicates
        where value is not null
    {% endif %}
)

-- Sorted, so that reading a range of series touches only a few row groups.
select * from measurements
order by row_id, analyte_id

{#- A query for the rows of int_lab_impute__windows in the current one of `slices`, with `interval_id`. -#}
{% macro select_windows_in_slice(slices) -%}
    select windows.*, window_id as interval_id
    from {{ ref('int_lab_impute__windows') }} as windows
    left join {{ ref('int_lab_impute__series') }} using (series_id)
    where {{ lab_impute.is_in_slice(slices, 'coalesce(first_row_id, 0)') }}
{%- endmacro %}


{#- select_interval_statistics for `windows`, a CTE of select_windows_in_slice. -#}
{% macro select_window_statistics(windows) -%}
    with row_ranges as (
        select interval_id, first_row_id, end_row_id, index_us as reference_us
        from {{ ref('int_lab_impute__window_rows') }}
        inner join {{ windows }} using (interval_id)
    )

    {{ lab_impute.select_interval_statistics('row_ranges') }}
{%- endmacro %}


{#- The columns of lab_impute__windows that its wide form has for each analyte and window, with their SQL types. -#}
{% macro get_wide_window_columns() -%}
    {{ return({
        'result_count': 'integer', 'first_value': 'double', 'last_value': 'double', 'min_value': 'double',
        'max_value': 'double', 'mean_value': 'double', 'value': 'double', 'status': 'varchar', 'sd': 'double',
        'lower': 'double', 'upper': 'double', 'qualifier': 'varchar',
    }) }}
{%- endmacro %}


{#- A query for one `error_message`, which is null unless lab_impute__windows_wide would have too many columns, or two
    of one name. -#}
{% macro select_wide_window_error() -%}
    {%- set max_column_count = 50000 -%}  {#- DuckDB takes about a minute to plan and write a table of this many -#}
    {%- set window_names = lab_impute.get_setting('windows_hours') | list if lab_impute.is_building() else [] -%}
    select
        case
            when count(*) > {{ max_column_count }}
                then
                    'lab_impute__windows_wide would have ' || count(*) || ' columns, and the limit is {{ max_column_count }}. '
                    || 'Give fewer windows, or list fewer analytes in lab_impute_analytes.'
            when count(*) > count(distinct lower(concat_ws('_', column_name, window_name, statistic)))
                then
                    'Two columns of lab_impute__windows_wide would have the same name, as the windows day and '
                    || 'day_max would with day_max_value. Rename a window in lab_impute_windows_hours.'
        end as error_message
    from {{ ref('int_lab_impute__analytes') }}
    cross join (select unnest([{{ lab_impute.quote_literals(window_names) }}]::varchar[]) as window_name)
    cross join (select unnest([{{ lab_impute.quote_literals(lab_impute.get_wide_window_columns()) }}]) as statistic)
{%- endmacro %}

-- The censoring limits that apply to every series. A fit finds them in its training results, and stores them.

{% set max_exception_fraction = 0.01 %}  {# of the results censored at a limit: a rare assay, or a typing error #}

{% if lab_impute.get_setting('refit') %}
    with measurements as not materialized (
        select analyte_id, value, qualifier
        from {{ lab_impute.get_training_measurements() }}
        {% if lab_impute.has_path_or_model('fit_patients') %}
            where series_id in (select series_id from {{ ref('int_lab_impute__series') }} where is_training)
        {% endif %}
    ),

    limit_counts as (
        select analyte_id, qualifier, value as censoring_limit, count(*) as result_count
        from measurements
        where qualifier is not null
        group by all
    ),

    modes as (
        select
            analyte_id,
            qualifier,
            arg_max(censoring_limit, (result_count, censoring_limit)) as censoring_limit,
            max(result_count) as result_count
        from limit_counts
        group by analyte_id, qualifier
    )

    -- An analyte's most frequent censoring limit applies to every series, if almost no exact result lies beyond it.
    select analyte_id, modes.qualifier, censoring_limit
    from modes
    inner join measurements using (analyte_id)
    group by analyte_id, modes.qualifier, censoring_limit, modes.result_count
    having count(*) filter (
        where measurements.qualifier is null
        and if(modes.qualifier = '<', value < censoring_limit, value > censoring_limit)
    ) <= {{ max_exception_fraction }} * modes.result_count
{% else %}
    with stored_analytes as (
        {{ lab_impute.select_stored_analytes() }}
    ),

    stored_limits as (
        select analyte, unnest(['<', '>']) as qualifier, unnest([min_reportable, max_reportable]) as censoring_limit
        from stored_analytes
    )

    select analyte_id, qualifier, censoring_limit
    from stored_limits
    inner join {{ ref('int_lab_impute__analytes') }} using (analyte)
    where censoring_limit is not null
{% endif %}

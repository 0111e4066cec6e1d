-- The built-in dictionary, as the settings and any stored model have changed it.

-- depends_on: {{ ref('int_lab_impute__input_checks') }}

select
    analyte,
    label,
    analyte_group,
    specimen,
    unit,
    limits[1] as lower_limit,
    limits[2] as upper_limit,
    series_range[1] as lowest_median,
    series_range[2] as highest_median,
    thresholds[1] as low_threshold,
    thresholds[2] as high_threshold,
    is_paper,
    source,
    names,
    loinc,
    omop,
    mimic,
    eicu,
    cdisc,
    user_codes as own_codes,
    max_gap_hours,
    max_gap_reason
from {{ ref('stg_lab_impute__dictionary') }}
order by analyte

{#- The papers score an analyte only in a series with this many results of it, so that a range remains once one is
    hidden. Messages and docs spell it "four". -#}
{% macro get_min_series_result_count() -%}
    {{ return(4) }}
{%- endmacro %}


{#- A SQL aggregate for whether a group of scored results, with the column `series_id`, is large enough to report.
    In a smaller group, one patient or one outlier determines the metrics. -#}
{% macro has_enough_results() -%}
    (count(*) >= 20 and count(distinct series_id) >= 10)
{%- endmacro %}


{#- The back-test's cap on series implies one on collections, at this many for each series, so that a few long
    encounters cannot make it slow. It is above the mean of an encounter, so it binds only where they are long. -#}
{% macro get_collection_budget_per_series() -%}
    {{ return(16) }}
{%- endmacro %}


{#- SQL for whether every compared method runs on the real missing cells of the column `series_id`. Unless
    lab_impute_compare lists them, those methods get only a sample of the series. -#}
{% macro is_compared_series() -%}
    {%- if lab_impute.has_backtest() and lab_impute.get_setting('compare') is none -%}
        (series_id in (select series_id from {{ ref('int_lab_impute__backtest_series') }} where is_compared))
    {%- else -%}
        true
    {%- endif -%}
{%- endmacro %}


{#- SQL for the absolute difference of the expressions `estimate` and `truth`, in their unit. Where the column
    `qualifier` marks `truth` as a censoring limit, an estimate on the censored side has an error of 0. -#}
{% macro compute_absolute_error(estimate, truth) -%}
    case qualifier
        when '<' then greatest({{ estimate }} - {{ truth }}, 0)
        when '>' then greatest({{ truth }} - {{ estimate }}, 0)
        else abs({{ estimate }} - {{ truth }})
    end
{%- endmacro %}


{#- A SQL aggregate for the distance from a result up to which a group of scored results tests the estimates. It is a
    quantile of the column `hours_to_nearest`, since the few longest gaps are too few to test anything. -#}
{% macro compute_tested_hours() -%}
    quantile_disc(hours_to_nearest, 0.95)
{%- endmacro %}


{#- The upper edges of the bands of hours to the nearest result: 6 hours, a day, 3 days, a week, 2 weeks, a month,
    3 months and a year. The last band has none. -#}
{% macro get_gap_band_edges() -%}
    {{ return([6, 24, 72, 168, 336, 720, 2160, 8760]) }}
{%- endmacro %}


{#- SQL for the band of the column `hours_to_nearest`, from 1. It is null where the column is. -#}
{% macro get_gap_band_index() -%}
    {% for edge in lab_impute.get_gap_band_edges() %}(hours_to_nearest > {{ edge }})::integer + {% endfor %}1
{%- endmacro %}

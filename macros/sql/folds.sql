{#- The value of the column `fold` for the fold `name`. src/lab_impute/pipeline/folds.py defines the folds. -#}
{% macro get_fold(name) -%}
    {{ return(lab_impute.get_folds_by_name()[name]) }}
{%- endmacro %}


{#- SQL for whether the column `fold` is the cohort as it was observed. -#}
{% macro is_observed_fold() -%}
    fold = {{ lab_impute.get_fold('observed') }}
{%- endmacro %}


{#- SQL for whether the column `fold` is a sample under one of the back-test's masks. -#}
{% macro is_masked_fold() -%}
    fold > {{ lab_impute.get_fold('observed') }}
{%- endmacro %}


{#- SQL for whether the column `fold` has cells to estimate: every fold but `backtest_training`. -#}
{% macro is_imputed_fold() -%}
    fold >= {{ lab_impute.get_fold('observed') }}
{%- endmacro %}

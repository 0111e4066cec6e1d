{{ config(enabled=lab_impute.has_features()) }}

-- Baseline covariates by history and not by series, since a series may begin only after a prediction time.
{{ lab_impute.unpivot_covariates('baseline', 'baseline covariate', lab_impute.select_history_ids()) }}

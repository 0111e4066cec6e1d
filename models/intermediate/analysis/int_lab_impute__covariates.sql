{{ config(enabled=lab_impute.has_draws()) }}

{{ lab_impute.unpivot_covariates('covariates', 'covariate') }}

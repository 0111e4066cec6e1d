{{ lab_impute.unpivot_covariates('baseline', 'baseline covariate') }}

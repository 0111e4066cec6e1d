# A project that uses lab_impute as a package. tests/python/test_package.py runs it.
name: hospital
version: 1.0.0
profile: hospital

flags:
  send_anonymous_usage_stats: false

vars:
  lab_impute_input_model: lab_results
  lab_impute_prediction_times_model: ward_rounds
  lab_impute_covariates_model: patients
  lab_impute_compare: [linear, similarity, 3d_mice]
  lab_impute_draws: 5
  # Its own vars, with names like the package's.
  method: consumer
  seed: consumer

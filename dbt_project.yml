name: lab_impute
version: 0.3.0
config-version: 2
require-dbt-version: [">=1.12.0", "<2.0.0"]
profile: lab_impute

model-paths: [models, python_models]
macro-paths: [macros]
test-paths: [tests]
clean-targets: [target, logs]

flags:
  send_anonymous_usage_stats: false

on-run-start:
  - "{{ lab_impute.start_run() }}"

on-run-end:
  - "{{ lab_impute.end_run(results) }}"

models:
  lab_impute:
    +materialized: table
    # Alone, the project owns its database. Inside another project it keeps to a schema of its own.
    +schema: "{{ (none if target.profile_name == 'lab_impute' else 'lab_impute') | as_native }}"

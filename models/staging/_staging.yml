version: 2

models:
  - name: stg_lab_impute__source
    description: >
      The user's model or source as it is, or one unused row if the input is a file. Building it checks the dbt project.

  - name: stg_lab_impute__stored_model
    description: The stored model that this run uses. One row with lab_impute_refit false, and otherwise none.
    data_tests: [{unique_grain: {arguments: {columns: []}}}]

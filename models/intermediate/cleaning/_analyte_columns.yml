version: 2

models:
  - name: int_lab_impute__analyte_columns
    description: No rows, and one column per analyte, named by its column_name and in order of analyte_id.
    data_tests: [{unique_grain: {arguments: {columns: []}}}]

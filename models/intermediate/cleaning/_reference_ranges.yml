version: 2

models:
  - name: int_lab_impute__reference_ranges
    description: One row per raw time and raw value, rejected or not, that has a usable reference range in the input.
    data_tests: [{unique_grain: {arguments: {columns: [raw_time_id, raw_value_id]}}}]
    columns:
      - {name: reference_low, description: "In the analyte's unit. Null if the range has only an upper bound."}
      - {name: reference_high, description: "In the analyte's unit. Null if the range has only a lower bound."}

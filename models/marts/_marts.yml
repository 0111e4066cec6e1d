version: 2

models:
  - name: lab_impute__imputed
    description: One row per series, collection time and analyte, with every measurement kept and the gaps filled.
    data_tests: [{unique_grain: {arguments: {columns: [patient_id, encounter_id, collected_at, analyte]}}}]
    columns:
      - &patient_id {name: patient_id, description: As in the input.}
      - &encounter_id {name: encounter_id, description: As in the input. Null for rows that had none.}
      - &collected_at {name: collected_at, description: "As in the input. Text becomes a timestamp, in UTC if it had an offset."}
      - &analyte {name: analyte, description: "The built-in name, or the input's own."}
      - {name: value, description: "The measurement, the limit of a censored result, or the estimate. Null if unfilled."}
      - &unit {name: unit, description: The unit of the analyte's values.}
      - name: status
        description: measured, censored, imputed or unfilled.
        data_tests:
          - not_null
          - accepted_values:
              arguments: {values: [measured, censored, imputed, unfilled]}
      - {name: qualifier, description: "< or > for a censored result, or an estimate beyond a censoring limit."}
      - {name: method, description: "The method that produced an imputed value, which may be a fallback."}
      - &sd {name: sd, description: The estimate's standard deviation. Null for a method without intervals.}
      - &lower {name: lower, description: The lower end of the 95% interval.}
      - &upper {name: upper, description: The upper end of the 95% interval.}
      - {name: hours_to_nearest, description: Hours to the series' nearest result of the analyte. Null if it has none.}
      - &note {name: note, description: "Why there was a fallback, a merge of duplicates or no value, or that the result is an outlier."}
      - &p_below {name: p_below, description: "The probability of a value below the low threshold. 0 or 1 for a result."}
      - &p_above {name: p_above, description: Likewise above the high threshold.}
      - &note_code {name: note_code, description: "The note as a code, from the list in docs/tables.md."}
      - &series_encounter_id {name: series_encounter_id, description: "The encounter whose series the row is in, also where encounter_id is null."}

  - name: lab_impute__results
    description: One row per accepted result, after duplicates are merged. It ends with any of lab_impute_extra_columns.
    data_tests: [{unique_grain: {arguments: {columns: [patient_id, encounter_id, collected_at, analyte]}}}]
    columns:
      - *patient_id
      - *encounter_id
      - *series_encounter_id
      - *collected_at
      - {name: available_at, description: "When the result counts as released, in the zone or unit of collected_at."}
      - *analyte
      - {name: value, description: "The measurement, or the limit of a censored result."}
      - {name: qualifier, description: < or > for a censored result.}
      - *unit
      - {name: reference_low, description: "The lower bound of the result's own reference range, in `unit`."}
      - {name: reference_high, description: "The upper bound of the result's own reference range, in `unit`."}
      - {name: source_value, description: "The value as the input has it, as text."}
      - {name: source_unit, description: The unit as the input has it. Null if it states none.}

  - name: lab_impute__imputed_wide
    description: >
      One row per series and collection time. Each analyte has three columns: its value, `<analyte>_status` and
      `<analyte>_qualifier`. lab_impute__analytes gives their names.
    data_tests: [{unique_grain: {arguments: {columns: [patient_id, encounter_id, collected_at]}}}]
    columns: [*patient_id, *encounter_id, *collected_at, *series_encounter_id]

  - name: lab_impute__estimates
    description: One row per missing cell and method that was run. No maximum gap applies here.
    data_tests: [{unique_grain: {arguments: {columns: [patient_id, encounter_id, collected_at, analyte, method]}}}]
    columns:
      - *patient_id
      - *encounter_id
      - *collected_at
      - *analyte
      - {name: method, description: The requested method.}
      - {name: value, description: Its estimate.}
      - *sd
      - *lower
      - *upper
      - {name: produced_by, description: "The method that produced the estimate: the requested one, or its fallback."}
      - *note
      - *p_below
      - *p_above
      - *note_code

  - name: lab_impute__analytes
    description: One row per analyte in the output.
    data_tests: [{unique_grain: {arguments: {columns: [analyte]}}}]
    columns:
      - {name: analyte_id, description: Its index in this run only.}
      - *analyte
      - *unit
      - {name: lower_limit, description: "Results below this are rejected, and no estimate goes below it."}
      - {name: upper_limit, description: "Results above this are rejected, and no estimate goes above it."}
      - name: column_name
        description: The name of its column in wide tables.
        data_tests: [unique]
      - {name: low_threshold, description: "A result below this is low: the dictionary's, or lab_impute_thresholds."}
      - {name: high_threshold, description: A result above this is high.}
      - {name: analyte_group, description: Its group in the dictionary.}
      - {name: max_gap_hours, description: A cell further than this from a result is unfilled. Null for no maximum.}

  - name: lab_impute__model
    description: One row per fitted model. No run removes one.
    data_tests: [{unique_grain: {arguments: {columns: [model_id]}}}]
    columns:
      - {name: model_id, description: A hash of the model's content. lab_impute_model_id takes it.}
      - {name: format_version, description: The version of the layout of `parameters`.}
      - {name: fitted_at, description: "When it was fitted, in UTC."}
      - {name: methods, description: The methods that it holds.}
      - {name: analytes, description: "JSON: each analyte's unit, column name, limits and usual range."}
      - {name: parameters, description: "JSON: the fitted numbers. It holds no patient's rows, id or hash of one."}
      - {name: checksum, description: "Null, except for a model of 0.2.0 whose patient hashes were removed."}
      - {name: conventions, description: "JSON: what cleaning decided from the whole cohort. Null before format 3."}

  - name: lab_impute__draw_lists
    description: One row per series, collection time and analyte. It stores what lab_impute__draws shows.
    data_tests: [{unique_grain: {arguments: {columns: [patient_id, encounter_id, collected_at, analyte]}}}]
    columns:
      - *patient_id
      - *encounter_id
      - *collected_at
      - *analyte
      - &status {name: status, description: "measured, censored, imputed or unfilled."}
      - {name: measurement, description: The value of a measured or censored cell.}
      - {name: draws, description: The values of an imputed or censored cell.}
      - {name: draw_count, description: The number of completed data sets.}
      - *series_encounter_id

  - name: lab_impute__draws
    description: One row per draw, series, collection time and analyte.
    data_tests: [{unique_grain: {arguments: {columns: [draw, patient_id, encounter_id, collected_at, analyte]}}}]
    columns:
      - &draw {name: draw, description: "The completed data set, from 1."}
      - *patient_id
      - *encounter_id
      - *collected_at
      - *analyte
      - {name: value, description: "The measurement, or this draw's value."}
      - *status
      - *series_encounter_id

  - name: lab_impute__draws_wide
    description: One row per draw, series and collection time, with a column for each analyte.
    data_tests: [{unique_grain: {arguments: {columns: [draw, patient_id, encounter_id, collected_at]}}}]
    columns: [*draw, *patient_id, *encounter_id, *collected_at, *series_encounter_id]

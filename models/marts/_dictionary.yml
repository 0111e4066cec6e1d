version: 2

models:
  - name: lab_impute__dictionary
    description: One row per analyte that the run knows, whether or not the input has it. Numbers are in `unit`.
    data_tests: [{unique_grain: {arguments: {columns: [analyte]}}}]
    columns:
      - {name: analyte, description: Its name in the output.}
      - {name: label, description: Its clinical name. Null for a custom analyte.}
      - {name: analyte_group, description: "Its group, which lab_impute_analytes also takes."}
      - {name: specimen, description: The fluid that it is measured in.}
      - {name: unit, description: The unit of the output.}
      - {name: lower_limit, description: A result below this is rejected.}
      - {name: upper_limit, description: A result above this is rejected.}
      - {name: lowest_median, description: A series that lies below this is taken to be in another unit.}
      - {name: highest_median, description: A series that lies above this is taken to be in another unit.}
      - {name: low_threshold, description: A result below this is low.}
      - {name: high_threshold, description: A result above this is high.}
      - {name: is_paper, description: Whether it is one of the 13 analytes of the papers.}
      - {name: source, description: "built in, settings or stored model: the last that defined or changed it."}
      - {name: names, description: Its other names.}
      - {name: loinc, description: Its LOINC codes.}
      - {name: omop, description: Its OMOP concepts.}
      - {name: mimic, description: Its MIMIC item ids.}
      - {name: eicu, description: Its eICU lab names.}
      - {name: cdisc, description: Its CDISC test codes.}
      - {name: own_codes, description: The codes that the settings give it.}
      - {name: max_gap_hours, description: The most hours from an estimate to a result. Null for no maximum.}
      - {name: max_gap_reason, description: Why a built-in analyte has that gap. Null if the settings give it.}

  - name: lab_impute__unmapped
    description: One row per code of the input that the run excludes.
    data_tests: [{unique_grain: {arguments: {columns: [code]}}}]
    columns:
      - {name: code, description: "As in the input, with the fluid if that is not the analyte's own."}
      - {name: results, description: The number of its rows.}
      - {name: patients, description: The number of patients who have one.}
      - {name: unit, description: Its most frequent unit.}
      - {name: reason, description: "Why it is excluded, and the setting that would include it."}
      - {name: reason_code, description: "The reason as a code, from the list in docs/cleaning.md."}

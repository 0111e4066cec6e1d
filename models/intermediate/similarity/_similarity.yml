version: 2

models:
  - name: int_lab_impute__similarity_rows
    description: One row per search and collection with a normalised result. `value_<index_in_group>` holds each.
    data_tests: [{unique_grain: {arguments: {columns: [search_id, row_id]}}}]
    columns:
      - &search_id {name: search_id, description: The fold and group of analytes.}
      - &row_id {name: row_id, description: The collection.}
      - &analyte_count {name: analyte_count, description: The number of its normalised results.}
      - &analyte_bits {name: analyte_bits, description: "Their analytes, as a bit for each index_in_group."}

  - name: int_lab_impute__similarity_blocks
    description: >
      One row per search and target, which is a collection with a missing cell, and one per search, block and donor.
      `now_<index>`, `before_<index>` and `after_<index>` hold the normalised results of the collection and its two
      neighbors. A missing one is 0, and so is its `has_` column.
    data_tests: [{unique_grain: {arguments: {columns: [search_id, block_id, is_target, row_id]}}}]
    columns:
      - {name: is_target, description: False for a donor.}
      - *search_id
      - *row_id
      - *analyte_count
      - *analyte_bits
      - {name: group_analyte_count, description: The number of analytes with a normalised result in the search.}
      - {name: rms_distance, description: The root mean square distance between two rows of the search.}
      - {name: before_id, description: "The series' previous row_id, or its own if it is the first."}
      - {name: after_id, description: "The next, or its own if it is the last."}
      - {name: collected_us, description: As in int_lab_impute__collections.}
      - {name: patient_key, description: As in int_lab_impute__series.}
      - {name: row_hash, description: A repeatable random number for sampling.}
      - {name: hours_before, description: Hours since the row before_id.}
      - {name: hours_after, description: Hours until the row after_id.}
      - {name: missing_bits, description: A bit for each analyte to estimate. 0 for a donor.}
      - {name: block_id, description: A target is compared only with the donors of its block.}

  - name: int_lab_impute__similarity_candidates
    description: One row per search and missing cell that has a donor.
    data_tests: [{unique_grain: {arguments: {columns: [search_id, row_id, index_in_group]}}}]
    columns:
      - *search_id
      - *row_id
      - {name: index_in_group, description: "The analyte, as in int_lab_impute__analyte_groups."}
      - {name: neighbors, description: "Up to 50 donors of other patients, nearest first, as pack_neighbor encodes them."}

  - name: int_lab_impute__similarity
    description: One row per fold and missing cell that has donors, and a result within two rows.
    data_tests: [{unique_grain: {arguments: {columns: [fold, row_id, analyte_id]}}}]
    columns:
      - {name: fold, description: As in int_lab_impute__missing_cells.}
      - *row_id
      - {name: analyte_id, description: As in lab_impute__analytes.}
      - {name: value, description: "The donors' weighted mean, in the analyte's unit. Null outside the accepted range."}

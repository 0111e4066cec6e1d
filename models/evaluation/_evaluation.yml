version: 2

models:
  - name: lab_impute__backtest
    description: One row per mask, method and scored result.
    data_tests: [{unique_grain: {arguments: {columns: [mask, method, patient_id, encounter_id, collected_at, analyte]}}}]
    columns:
      - &mask {name: mask, description: "What was hidden: cell, panel, last, order, never or days."}
      - &method {name: method, description: The method tested.}
      - {name: patient_id, description: As in lab_impute__imputed.}
      - {name: encounter_id, description: As in lab_impute__imputed.}
      - {name: collected_at, description: As in lab_impute__imputed.}
      - &analyte {name: analyte, description: As in lab_impute__imputed.}
      - {name: truth, description: "The hidden result, or its censoring limit."}
      - {name: estimate, description: The method's estimate of it.}
      - {name: sd, description: The estimate's standard deviation.}
      - {name: lower, description: The lower end of the 95% interval.}
      - {name: upper, description: The upper end of the 95% interval.}
      - {name: series_range, description: "The analyte's maximum less its minimum in the series, hidden results included. Null where the papers' metrics do not apply."}
      - {name: produced_by, description: "The method that produced the estimate, which may be a fallback."}
      - {name: qualifier, description: "< or >, when the truth is censored."}
      - {name: hours_to_nearest, description: Hours to the series' nearest visible result of the analyte.}
      - {name: last_value, description: "The visible result before it, or else the one after."}
      - {name: miss, description: "The absolute error. For a censored result, 0 if the estimate is on the censored side."}
      - {name: rank_miss, description: "The same in percentile rank among the analyte's results, from 0 to 1."}
      - {name: is_covered, description: "Whether the interval holds the result, or reaches the censored side."}
      - {name: p_below, description: The predicted probability of a value below the low threshold.}
      - {name: p_above, description: Likewise above the high threshold.}
      - {name: is_below, description: "Whether the result was below it, which may be the series' own. Null without one, or if a censored result could lie on either side."}
      - {name: is_above, description: Likewise above.}

  - name: lab_impute__accuracy
    description: One row per mask, method, and analyte or `overall`. A normalised deviation is an error over series_range.
    data_tests: [{unique_grain: {arguments: {columns: [mask, method, analyte]}}}]
    columns:
      - *mask
      - *method
      - &analyte_or_overall {name: analyte, description: "An analyte, or `overall`. An analyte of that name is `overall (analyte)`."}
      - &n {name: n, description: The number of results scored.}
      - {name: nrmsd, description: "The root mean square normalised deviation. Overall, the mean over analytes."}
      - {name: npad_25, description: "The 25th percentile of the normalised deviation. Overall, of all results."}
      - {name: npad_50, description: Its median.}
      - {name: npad_75, description: Its 75th percentile.}
      - {name: median_absolute_deviation, description: "The median error, in the analyte's unit. Null overall."}
      - {name: coverage, description: "The fraction of results inside the 95% interval. Overall, the mean over analytes."}
      - {name: interval_width_25, description: "The 25th percentile of the interval's width, in the analyte's unit."}
      - {name: interval_width_50, description: Its median.}
      - {name: interval_width_75, description: Its 75th percentile.}
      - {name: mae_rank, description: "The mean absolute error in percentile rank. Overall, the mean over analytes."}
      - name: is_enough
        description: >
          Whether there are 20 results from 10 series. The overall means leave out analytes with fewer, unless none
          has enough; overall, this says that they are based on 100 results of analytes that have.
      - {name: fallback_share, description: "The fraction of the estimates that another method made, as this one's fallback. Overall, of all results."}

  - name: lab_impute__calibration
    description: One row per mask, method, analyte or `overall`, side, and probability bin of width 0.2.
    data_tests: [{unique_grain: {arguments: {columns: [mask, method, analyte, side, p_from]}}}]
    columns:
      - *mask
      - *method
      - *analyte_or_overall
      - {name: side, description: "below for p_below, or above for p_above."}
      - {name: p_from, description: The bin's lowest probability.}
      - {name: p_to, description: The probability at which the next bin starts.}
      - *n
      - {name: stated, description: Their mean probability.}
      - {name: observed, description: The fraction of them that lay beyond the threshold.}
      - {name: brier, description: The mean squared difference between probability and outcome.}
      - {name: brier_of_last_value, description: The same for a probability of 1 where the last value was beyond it and 0 elsewhere.}

  - name: int_lab_impute__reliability_samples
    description: One row per scored result on which a verdict is based, with the chosen method's row of int_lab_impute__backtest_errors.
    data_tests: [{unique_grain: {arguments: {columns: [row_id, analyte_id, "mask = 'never'"]}}}]

  - name: int_lab_impute__estimate_counts
    description: One row per public table, analyte and band of hours to the nearest result that has an estimate.
    data_tests: [{unique_grain: {arguments: {columns: [table_name, analyte, band_index]}}}]
    columns:
      - {name: table_name, description: imputed or grid.}
      - *analyte
      - {name: band_index, description: "The band, from 1. Null for series that never had the analyte."}
      - {name: estimate_count, description: The cells with the status `imputed`.}
      - {name: distant_count, description: Those of them that lie further from a result than tested_hours.}
      - {name: untested_count, description: "Those that are distant, or of a kind that the back-test scored too seldom."}

  - name: lab_impute__reliability
    description: >
      One row per analyte: how far the chosen method's estimates can be trusted. The metrics are null with too few
      results.
    data_tests: [{unique_grain: {arguments: {columns: [analyte]}}}]
    columns:
      - *analyte
      - {name: verdict, description: "reliable, rough guide, unreliable, or not enough to judge."}
      - {name: reason, description: The part of the rule that decided it.}
      - {name: unit, description: The unit of the errors.}
      - *n
      - {name: series, description: The number of series that they came from.}
      - {name: bounds, description: How many of the results were censored.}
      - {name: typical_miss, description: "The median absolute error of the others, if there are ten."}
      - {name: large_miss, description: Its 90th percentile.}
      - {name: mae_rank, description: The mean absolute error in percentile rank.}
      - {name: gain_over_last_value, description: The fraction by which mae_rank is lower than that of the last value.}
      - {name: gain_over_population, description: The fraction by which it is lower than that of the analyte's median.}
      - {name: coverage, description: The fraction of results inside the 95% interval.}
      - {name: coverage_lower, description: The lower end of that fraction's 95% confidence interval.}
      - {name: coverage_upper, description: Its upper end.}
      - {name: abnormal, description: The results that lay beyond a threshold. Null without thresholds or probabilities.}
      - {name: abnormal_missed, description: Those of them that had been given a probability under 10%.}
      - {name: tested_hours, description: The distance from a visible result within which 95% of the scored ones lay.}
      - {name: untested_share, description: "The fraction of the estimates in lab_impute__imputed that lie further from a result, in series that have one."}
      - {name: miss_by_hours, description: "For each band of hours to the nearest result: n and typical_miss of the exact results, and the real estimates there."}
      - {name: unmeasured_verdict, description: "The verdict for series that never had the analyte, if those are filled."}
      - {name: unmeasured_typical_miss, description: The median absolute error there.}
      - {name: imputed_estimates, description: The number of its estimates in lab_impute__imputed.}
      - name: imputed_untested_share
        description: >
          The fraction of them that are untested: further from a result than tested_hours, made by a fallback that
          made no scored estimate, or of a kind with too few scored results for a verdict.
      - {name: grid_estimates, description: The number of its estimates in lab_impute__grid. Null without a grid.}
      - {name: grid_untested_share, description: The fraction of them that are untested.}
      - {name: gain_at_real_gaps, description: "gain_over_population, with each band of hours weighted by the tested real estimates in it. With a grid, the lower of the two tables'."}

  - name: lab_impute__comparisons
    description: One row per mask, pair of methods, and analyte or `overall`.
    data_tests: [{unique_grain: {arguments: {columns: [mask, method, other_method, analyte]}}}]
    columns:
      - *mask
      - {name: method, description: "The method with the smaller median error: the normalised deviation, or under order and never the error in rank."}
      - {name: other_method, description: The other of the pair.}
      - *analyte_or_overall
      - *n
      - {name: difference, description: "The first median less the second, so never above 0."}
      - {name: p_value, description: "Two-tailed, from 1,000 random swaps within cells. Not adjusted for the many tests."}

  - name: lab_impute__missingness
    description: One row per analyte. Table 1 of the 3D-MICE paper.
    data_tests: [{unique_grain: {arguments: {columns: [analyte]}}}]
    columns:
      - *analyte
      - {name: unit, description: The unit of the analyte's values.}
      - {name: cells, description: The number of collections.}
      - {name: measured, description: Cells with a measurement.}
      - {name: censored, description: Cells with a censored result.}
      - {name: imputed, description: Cells with an estimate.}
      - {name: unfilled, description: Cells with no value.}
      - {name: value_25, description: The 25th percentile of the results.}
      - {name: value_50, description: Their median.}
      - {name: value_75, description: Their 75th percentile.}
      - {name: missing_rate, description: The fraction of cells without a result.}
      - {name: missing_rate_after_masking, description: "That fraction with one result hidden in each series, as in the paper."}
      - {name: series_never_measured, description: Series without any result of the analyte.}

  - name: lab_impute__correlations
    description: One row per ordered pair of analytes and timing. Figure 4 of the 3D-MICE paper.
    data_tests: [{unique_grain: {arguments: {columns: [analyte, other_analyte, timing]}}}]
    columns:
      - *analyte
      - {name: other_analyte, description: The analyte that it is correlated with.}
      - {name: timing, description: "same_time, or previous for the other analyte at the series' previous collection."}
      - {name: n, description: The number of pairs in which both were measured.}
      - {name: correlation, description: Pearson's. Null if either does not vary.}

  - name: lab_impute__cohort
    description: One row per step from input to scoring. Figure 1 of the 3D-MICE paper.
    data_tests: [{unique_grain: {arguments: {columns: [mask, step]}}}]
    columns:
      - &position {name: position, description: The order to read the rows in.}
      - {name: mask, description: "The back-test's mask, for steps that belong to one."}
      - {name: step, description: What happened to these results.}
      - {name: series, description: "The number of series, where that has a meaning."}
      - {name: results, description: The number of results.}
      - {name: step_code, description: "The step as a code, from the list in docs/cleaning.md."}

  - name: int_lab_impute__input_summary_messages
    description: One row per line of the summary that is about the input.
    data_tests: [{unique_grain: {arguments: {columns: [position, message_code]}}}]
    columns:
      - *position
      - &topic {name: topic, description: As in lab_impute__summary.}
      - &message {name: message, description: The line.}
      - &message_code {name: message_code, description: "The kind of line, from the list in docs/tables.md."}

  - name: int_lab_impute__backtest_summary_messages
    description: One row per line of the summary that is about the back-test.
    data_tests: [{unique_grain: {arguments: {columns: [position]}}}]
    columns: [*position, *topic, *message, *message_code]

  - name: lab_impute__summary
    description: One row per line that ends the run and opens the report.
    data_tests: [{unique_grain: {arguments: {columns: [position]}}}]
    columns:
      - *position
      - {name: topic, description: "input, imputation, changes, backtest, rival, reliability, features, encounters, grid or warning."}
      - *message
      - {name: method, description: The method that filled the imputed tables.}
      - *message_code

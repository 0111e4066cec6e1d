"""The step that tests every pair of methods on the back-test's errors."""

from itertools import combinations

import numpy as np
import pyarrow as pa

from lab_impute.methods.permutation import run_paired_median_test
from lab_impute.parallel.threads import map_in_threads
from lab_impute.pipeline.context import Relation, StepContext, TableWriter

COLUMNS = (
    "mask varchar, analyte varchar, method varchar, other_method varchar, n integer, difference double, p_value double"
)
# The error is rounded, so that the last digit of a parallel sum cannot reorder two errors.
ERROR_SQL = "round(if(mask in ('cell', 'panel', 'last'), absolute_error / series_range, rank_error), 9)"
OVERALL = "overall"  # the `analyte` of a test that pools all analytes


def compare_methods(context: StepContext, backtest_errors: Relation) -> TableWriter:
    """Write a permutation test of `backtest_errors` for each mask, analyte and unordered pair of methods.

    An analyte with too few results for its own test counts only toward `OVERALL`.
    """
    output, method_names = TableWriter(context, COLUMNS), context.settings.methods
    errors = backtest_errors.project(f"mask, metric_label, method, row_id, {ERROR_SQL} as error").filter(
        "error is not null"
    )
    error_lists = errors.aggregate(
        "mask, metric_label, method, list(error order by row_id)", "mask, metric_label, method"
    )
    errors_by_group: dict[tuple[str, str], dict[str, np.ndarray]] = {}
    for mask, analyte, method_name, values in error_lists.order("metric_label").df().itertuples(index=False):
        errors_by_group.setdefault((mask, analyte), {})[method_name] = np.asarray(values)
    tested_groups = errors_by_group.keys() & set(
        backtest_errors.filter("is_enough").unique("mask, metric_label").fetchall()
    )
    for mask in {mask for mask, _ in errors_by_group}:
        analyte_errors = [by_method for (group_mask, _), by_method in errors_by_group.items() if group_mask == mask]
        errors_by_group[mask, OVERALL] = {
            name: np.concatenate([by_method[name] for by_method in analyte_errors]) for name in method_names
        }
        tested_groups.add((mask, OVERALL))

    def compare_pairs(group: tuple[str, str]) -> list[tuple[object, ...]]:
        rows: list[tuple[object, ...]] = []
        for pair in combinations(method_names, 2):
            first_errors, second_errors = (errors_by_group[group][name] for name in pair)
            # Two methods with the same fallback often have identical errors, which need no permutations.
            if np.array_equal(first_errors, second_errors):
                difference, p_value = 0.0, 1.0
            else:
                difference, p_value = run_paired_median_test(first_errors, second_errors, context.settings.seed)
            rows.append((*group, *pair, len(first_errors), difference, p_value))
        return rows

    if rows := [row for group_rows in map_in_threads(compare_pairs, sorted(tested_groups)) for row in group_rows]:
        output.append(pa.table(list(map(list, zip(*rows, strict=True))), names=output.relation.columns))
    return output

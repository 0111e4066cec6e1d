"""A hospital's test catalog: routine panels on most days, and many others that only some encounters have."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lab_impute.arrays import Bools, Floats, Ints
from lab_impute.datasets.paper_cohort import BLOOD_COUNT_ANALYTES, DISTRIBUTIONS, build_correlation_matrix
from lab_impute.datasets.simulation import AnalyteDistribution, sample_collections, sample_key_columns, sample_values


class Panel(NamedTuple):
    """Analytes that are ordered together."""

    distributions: dict[str, AnalyteDistribution]
    encounter_fraction: float  # of the encounters, those in which it is ever ordered
    routine_fraction: float  # of their morning rounds, those that include it
    urgent_fraction: float  # of their urgent collections, those that include it
    correlation: float = 0.0  # between any two of its analytes, added to the paper's


BUILT_IN_PANELS = [
    Panel({name: DISTRIBUTIONS[name] for name in DISTRIBUTIONS if name not in BLOOD_COUNT_ANALYTES}, 1.0, 0.9, 0.3),
    Panel({name: DISTRIBUTIONS[name] for name in BLOOD_COUNT_ANALYTES}, 1.0, 0.8, 0.25),
    Panel({"lactate": AnalyteDistribution((1.1, 2.4), 1, 0.75, 0.5, 0.1)}, 0.45, 0.15, 0.6),
    Panel(
        {"troponin_t": AnalyteDistribution((0.008, 0.09), 3, 0.25, 0.15, 0.05, reporting_limit=0.01)}, 0.35, 0.25, 0.5
    ),
    Panel(
        {
            "inr": AnalyteDistribution((1.1, 1.5), 1, 0.35, 0.2, 0.2),
            "ptt": AnalyteDistribution((28, 41), 1, 0.7, 0.6, 0.2),
        },
        0.6,
        0.4,
        0.3,
        0.4,
    ),
    Panel({"magnesium": AnalyteDistribution((1.8, 2.2), 1, 0.85, 0.7)}, 0.8, 0.5, 0.1),
    Panel(
        {
            "alt": AnalyteDistribution((18, 60), 0, 0.2, 0.08, 0.12),
            "ast": AnalyteDistribution((23, 70), 0, 0.3, 0.15, 0.12),
            "bilirubin": AnalyteDistribution((0.35, 1.2), 1, 0.15, 0.2, 0.12, reporting_limit=0.2),
        },
        0.55,
        0.35,
        0.05,
        0.55,
    ),
    Panel(
        {"po2": AnalyteDistribution((75, 135), 0, 0.9, 0.9), "pco2": AnalyteDistribution((35, 46), 0, 0.5, 0.5, 0.08)},
        0.3,
        0.2,
        0.7,
        -0.2,
    ),
    Panel({"crp": AnalyteDistribution((8, 70), 1, 0.5, 0.05, -0.25, reporting_limit=5.0)}, 0.3, 0.3, 0.05),
    Panel({"ferritin": AnalyteDistribution((90, 520), 0, 0.1, 0.2)}, 0.1, 0.15, 0.02),
]
BUILT_IN_ANALYTE_COUNT = sum(len(panel.distributions) for panel in BUILT_IN_PANELS)
# The fictitious panels cycle through these sizes, so that any catalog has both single tests and large panels.
FICTITIOUS_PANEL_SIZES = (4, 1, 6, 2, 3, 1, 5, 2)
# This fraction of the fictitious analytes is censored below its first quartile, so that large catalogs have bounds.
CENSORED_ANALYTE_FRACTION = 0.1


def generate_sparse_cohort(
    encounter_count: int, analyte_count: int = BUILT_IN_ANALYTE_COUNT, seed: int = 0
) -> pa.Table:
    """Simulate a cohort in which most analytes are seldom measured.

    Parameters
    ----------
    analyte_count : the first 25 are built in; the rest are fictitious, named from test_026 on, and ever rarer

    Returns
    -------
    The columns of `generate_paper_cohort`, and `qualifier`, which is "<" where `value` is a reporting limit.
    """
    rng = np.random.default_rng(seed)
    collections = sample_collections(encounter_count, rng)
    encounter_indices, hours, is_urgent = collections
    # A higher severity raises the probability of every panel, so that missingness is correlated between panels.
    severity = rng.random(encounter_count)
    analyte_names: list[str] = []
    results_by_analyte: list[tuple[Ints, Ints, Floats, Bools]] = []
    for panel in _generate_panels(rng):
        if len(analyte_names) >= analyte_count:
            break
        panel_names = list(panel.distributions)[: analyte_count - len(analyte_names)]
        distributions = [panel.distributions[name] for name in panel_names]
        is_ever_ordered = rng.random(encounter_count) < panel.encounter_fraction ** (1.5 - severity)
        order_probabilities = np.where(is_urgent, panel.urgent_fraction, panel.routine_fraction)
        rows = np.flatnonzero(rng.random(len(hours)) < is_ever_ordered[encounter_indices] * order_probabilities)
        correlation = build_correlation_matrix(panel_names) + panel.correlation * (1 - np.eye(len(panel_names)))
        panel_values = sample_values(distributions, correlation, encounter_indices[rows], hours[rows], rng)
        for values, distribution in zip(panel_values.T, distributions, strict=True):
            analyte_index, limit = len(results_by_analyte), distribution.reporting_limit
            results_by_analyte.append((rows, np.full(len(rows), analyte_index), values.clip(min=limit), values < limit))
        analyte_names += panel_names

    collection_indices, analyte_indices, values, is_censored = map(
        np.concatenate, zip(*results_by_analyte, strict=True)
    )
    cohort = pa.table(
        {
            **sample_key_columns(collections, collection_indices, rng),
            "analyte": pa.array(analyte_names).take(analyte_indices),
            "value": values,
            "qualifier": pa.array(["<"]).take(pa.array(np.zeros(len(values), np.int8), mask=~is_censored)),
        }
    )
    return cohort.take(np.argsort(collection_indices, kind="stable"))


def _generate_panels(rng: np.random.Generator) -> Iterator[Panel]:
    """The built-in panels, and then an unbounded sequence of fictitious ones."""
    yield from BUILT_IN_PANELS
    analyte_numbers = itertools.count(BUILT_IN_ANALYTE_COUNT + 1)
    for panel_index, size in enumerate(itertools.cycle(FICTITIOUS_PANEL_SIZES)):
        distributions = {f"test_{next(analyte_numbers):03d}": _sample_distribution(rng) for _ in range(size)}
        routine_fraction, urgent_fraction, correlation = rng.uniform([0.1, 0.02, 0.1], [0.4, 0.3, 0.7])
        yield Panel(distributions, 4 / (panel_index + 8), routine_fraction, urgent_fraction, correlation)


def _sample_distribution(rng: np.random.Generator) -> AnalyteDistribution:
    lower_quartile, quartile_ratio, within_fraction, fast_fraction, skew = rng.uniform(
        [5, 1.1, 0.1, 0.1, -0.1], [200, 3, 0.8, 0.8, 0.15]
    )
    reporting_limit = round(lower_quartile) if rng.random() < CENSORED_ANALYTE_FRACTION else 0
    quartiles = lower_quartile, lower_quartile * quartile_ratio
    return AnalyteDistribution(quartiles, 1, within_fraction, fast_fraction, skew, reporting_limit)

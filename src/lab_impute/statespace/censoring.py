"""Censored results, by expectation propagation (Minka 2001).

Each censored result is replaced by a *site*: a pseudo-observation with its own noise variance. The *cavity* is the
cell's prediction from all other results. The site is chosen so that its product with the cavity has the moments of the
cavity truncated at the censoring limit.

A censoring `direction` is -1 if the true value is below the `limit`, and 1 if it is above.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from lab_impute.arrays import Floats, Ints
from lab_impute.parallel.jit import jit_entry_point, jit_helper

# Sites are updated in parallel, so adjacent sites with the same information would overshoot with full steps.
DAMPING = 0.7
# A limit that its cavity almost surely satisfies carries no information, but its noise variance must stay finite.
MIN_SHRINKAGE = 1e-6
# Beyond this many standard deviations the normal tail underflows, and its asymptotic expansion is accurate.
ASYMPTOTIC_TAIL_SD = 30.0


class Sites(NamedTuple):
    scores: Floats  # (censored cells,)
    noise_variances: Floats  # (censored cells,)


@jit_helper
def compute_truncated_moments(mean: float, variance: float, limit: float, direction: int) -> tuple[float, float]:
    """Return the mean of a normal truncated at `limit`, and its shrinkage: the fraction of `variance` removed."""
    sd = np.sqrt(variance)
    margin = direction * (mean - limit) / sd
    if margin < -ASYMPTOTIC_TAIL_SD:
        hazard = -margin - 1 / margin + 2 / margin**3
    else:
        hazard = np.sqrt(2 / np.pi) * np.exp(-0.5 * margin**2) / math.erfc(-margin / np.sqrt(2.0))
    return mean + direction * sd * hazard, min(max(hazard * (hazard + margin), MIN_SHRINKAGE), 1 - MIN_SHRINKAGE)


@jit_entry_point
def compute_truncated_means(variances: Floats, limits: Floats, directions: Ints) -> Floats:
    """Return the means of zero-mean normals truncated at `limits`. All arrays are (censored cells,)."""
    return np.array(
        [
            compute_truncated_moments(0.0, variances[cell], limits[cell], directions[cell])[0]
            for cell in range(len(directions))
        ]
    )


@jit_helper
def compute_site(mean: float, variance: float, limit: float, direction: int) -> tuple[float, float]:
    """Return the score and noise variance of the site for a cavity with this `mean` and `variance`."""
    truncated_mean, shrinkage = compute_truncated_moments(mean, variance, limit, direction)
    return mean + (truncated_mean - mean) / shrinkage, variance * (1 - shrinkage) / shrinkage


@jit_entry_point
def _compute_undamped_sites(means: Floats, variances: Floats, limits: Floats, directions: Ints) -> Floats:
    sites = np.empty((2, len(directions)))
    for cell in range(len(directions)):
        sites[0, cell], sites[1, cell] = compute_site(means[cell], variances[cell], limits[cell], directions[cell])
    return sites


def compute_sites(
    means: Floats, variances: Floats, limits: Floats, directions: Ints, previous_sites: Sites | None = None
) -> Sites:
    """Compute the site of each censored cell.

    Parameters
    ----------
    means, variances : (censored cells,), of the cavities
    limits, directions : (censored cells,), on the same scale as `means`
    previous_sites : if given, the natural parameters move from these by the fraction `DAMPING`
    """
    scores, noise_variances = _compute_undamped_sites(
        np.ascontiguousarray(means), np.ascontiguousarray(variances), limits, directions
    )
    if previous_sites is None:
        return Sites(scores, noise_variances)
    new_weights, previous_weights = DAMPING / noise_variances, (1 - DAMPING) / previous_sites.noise_variances
    precisions = new_weights + previous_weights
    return Sites((new_weights * scores + previous_weights * previous_sites.scores) / precisions, 1 / precisions)


def sample_truncated_normal(
    means: Floats, variances: Floats, limits: Floats, directions: Ints, uniforms: Floats
) -> Floats:
    """Sample normals truncated at `limits`, by inverting the distribution function. All arrays are (censored cells,).

    Each of `uniforms`, in (0, 1], is the probability beyond the sample as a fraction of that beyond the limit.
    """
    sd = np.sqrt(variances)
    return means - directions * sd * ndtri_exp(np.log(uniforms) + log_ndtr(directions * (means - limits) / sd))

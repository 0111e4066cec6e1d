"""Scores each cross-fitting fold's model on the patients that it was not fitted on."""

import numpy as np

from lab_impute.arrays import Floats
from lab_impute.methods.batch import SeriesBatch
from lab_impute.methods.crossfit import get_crossfit_fold
from lab_impute.methods.joint_gp.minibatches import build_minibatches, extract_group_results
from lab_impute.methods.joint_gp.model import CrossFitModel, JointGP
from lab_impute.methods.joint_gp.outliers import remove_outliers
from lab_impute.methods.validation import HeldOutLoss, compute_normal_losses, summarize_losses
from lab_impute.statespace.likelihood import compute_likelihood_statistics

# For each fold. The standard error is then about 0.02, at a fiftieth of a small fit's cost.
MAX_RESULT_COUNT, WINDOW_SIZE = 4_000, 128


def compute_held_out_loss(fold_models: tuple[CrossFitModel, ...], sample: SeriesBatch, seed: int) -> HeldOutLoss | None:
    """Return the loss of predicting exact inlier results from their series' others, against the population's loss."""
    losses: list[Floats] = [np.zeros((2, 0))]
    for fold_index, fold_model in enumerate(fold_models):
        series_indices = np.flatnonzero(get_crossfit_fold(sample.patient_keys) == fold_index)
        series_indices = series_indices[np.argsort(sample.series_keys[series_indices], kind="stable")]
        cumulative_counts = np.cumsum(sample.result_counts[series_indices].sum(axis=1))
        series_indices = series_indices[: np.searchsorted(cumulative_counts, MAX_RESULT_COUNT) + 1]
        if fold_model.model and len(series_indices):
            batch = sample.select_series(series_indices).select_analytes(fold_model.analyte_indices)
            losses += _compute_losses(fold_model.model, batch, np.random.default_rng(seed))
    return summarize_losses(*np.hstack(losses))


def _compute_losses(model: JointGP, batch: SeriesBatch, rng: np.random.Generator) -> list[Floats]:
    """Return the model's and the population's loss of each result, as (2, results) for each minibatch."""
    centered_scores = remove_outliers(model, batch.mask_cells(batch.censoring != 0)).centered_scores
    losses = []
    for analytes, covariances in model.blocks:
        results = extract_group_results(batch, centered_scores, analytes)
        minibatches = build_minibatches(results, np.arange(batch.series_count), WINDOW_SIZE, MAX_RESULT_COUNT, rng)
        for windows, result_indices in minibatches:
            scores = results.scores[result_indices]
            statistics = compute_likelihood_statistics(windows, scores, np.zeros(len(scores)), model.rates, covariances)
            errors = np.array([scores - statistics.cavity_means, scores])
            variances = np.array([statistics.cavity_variances, model.prior_variances[analytes[windows.analytes]]])
            losses.append(compute_normal_losses(errors, variances))
    return losses

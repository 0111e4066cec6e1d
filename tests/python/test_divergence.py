"""A fit that fails raises an error or falls back, instead of returning wrong parameters."""

from dataclasses import replace

import numpy as np
import pytest
from support.batches import build_batch, generate_batch

from lab_impute.errors import LabImputeError
from lab_impute.methods.engine import fit_methods, impute_batch
from lab_impute.methods.joint_gp.minibatches import extract_group_results
from lab_impute.methods.joint_gp.optimizer import GroupParameters, OptimizerStage, maximize_likelihood
from lab_impute.methods.options import MethodOptions
from lab_impute.methods.stacked import ensemble, training
from lab_impute.methods.stacked.examples import Examples
from lab_impute.methods.stacked.fitting import GAP_NETWORK
from lab_impute.progress import logger

STAGE = OptimizerStage(
    window_size=64, minibatch_size=1000, step_count=3, step_size=1.0, averaged_step_count=1, outlier_sd=np.inf
)


def run_optimizer(stage=STAGE, score_offset=0.0):
    rng = np.random.default_rng(0)
    batch = build_batch(rng.normal(size=(200, 2)), [10] * 20)
    results = extract_group_results(batch, batch.values, np.arange(2))
    results = replace(results, scores=results.scores + score_offset)
    parameters = GroupParameters(np.zeros((1, 2)), np.tile(np.eye(2), (3, 1, 1)))
    return maximize_likelihood(parameters, np.array([0.01, 0.1]), results, np.arange(20), stage, rng)


def test_likelihood_optimizer_rejects_a_non_finite_deviance():
    assert np.isfinite(run_optimizer().covariances).all()
    with pytest.raises(LabImputeError, match="step 1 of 3: the deviance of joint_gp must be finite, and got NaN"):
        run_optimizer(score_offset=np.nan)


@pytest.mark.parametrize(
    ("step_size", "expected_message"),
    [(np.nan, "parameters of joint_gp must be finite"), (50.0, "covariances of joint_gp must be positive definite")],
)
def test_likelihood_optimizer_rejects_invalid_parameters(step_size, expected_message):
    with pytest.raises(LabImputeError, match=expected_message):
        run_optimizer(STAGE._replace(step_size=step_size))


def train_one_step(target):
    example_count = training.BASE_MINIBATCH_SIZE
    examples = Examples(
        features=np.ones((example_count, 5), np.int8),
        analytes=np.zeros(example_count, np.int16),
        targets=np.full(example_count, target, np.float32),
        weights=np.ones(example_count, np.float32),
        scalings=None,
        patient_keys=None,
        smoother_losses=None,
    )
    rng = np.random.default_rng(0)
    return training.train_network(examples, np.arange(example_count), 1, GAP_NETWORK, example_count, rng)


def test_network_training_rejects_a_non_finite_loss():
    assert np.isfinite(train_one_step(0.5).first_weights).all()
    with pytest.raises(LabImputeError, match="training loss of stacked must be finite"):
        train_one_step(np.nan)


def test_network_training_rejects_non_finite_weights(monkeypatch):
    monkeypatch.setattr(training, "BASE_LEARNING_RATE", np.inf)
    with pytest.raises(LabImputeError, match="weights of stacked must be finite"):
        train_one_step(0.5)


def fit_with_biased_networks(monkeypatch, batch, bias):
    def train_biased_network(*arguments):
        network = training.train_network(*arguments)
        return network._replace(output_bias=network.output_bias + np.float32(bias))

    monkeypatch.setattr(ensemble, "train_network", train_biased_network)
    return fit_methods(["stacked"], batch, MethodOptions())


def test_networks_worse_than_the_smoother_are_replaced_by_it(monkeypatch, caplog):
    batch = generate_batch(20)
    with caplog.at_level("INFO", logger.name):
        fitted = fit_with_biased_networks(monkeypatch, batch, 2)
    assert f"Loss of joint_gp: {fitted.smoother.held_out_loss.loss:.3f} on" in caplog.text
    assert f"Loss of stacked: {fitted.parameters['stacked'].gap_ensemble.held_out_loss.loss:.3f} on" in caplog.text
    assert "joint_gp replaces them" in caplog.text
    cells = impute_batch(fitted, ["stacked"], batch).to_pandas().query("note_code != 'outlier'")
    assert cells.value.notna().all()
    assert set(zip(cells.produced_by, cells.note_code, strict=True)) == {("joint_gp", "no_estimate")}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_non_finite_held_out_loss_stops_the_fit(monkeypatch):
    with pytest.raises(LabImputeError, match="loss of stacked on held-out patients must be finite"):
        fit_with_biased_networks(monkeypatch, generate_batch(20), np.nan)

"""The loss of a fit on patients that it was not fitted on."""

from typing import NamedTuple

import numpy as np

from lab_impute.arrays import Floats


class HeldOutLoss(NamedTuple):
    """Mean negative log likelihoods of held-out scores, in nats. Lower is better."""

    loss: float
    reference_loss: float  # of the simpler model that the fit should improve on
    standard_error: float  # of their difference, taking the results as independent
    result_count: int

    def format_losses(self, reference_name: str) -> str:
        """Return the losses as part of a log line."""
        return (
            f"{self.loss:.3f} on {self.result_count:,} examples from held-out patients, "
            f"against {self.reference_loss:.3f} for {reference_name}"
        )


def summarize_losses(losses: Floats, reference_losses: Floats) -> HeldOutLoss | None:
    """Average the paired losses of held-out results. Returns None if there are none."""
    if not len(losses):
        return None
    standard_error = np.std(losses - reference_losses, dtype=float) / np.sqrt(len(losses))
    loss, reference_loss = np.mean([losses, reference_losses], axis=1, dtype=float).tolist()
    return HeldOutLoss(loss, reference_loss, float(standard_error), len(losses))


def compute_normal_losses(errors: Floats, variances: Floats) -> Floats:
    """Return the negative log likelihood of each of `errors` under a zero-mean normal with its entry of `variances`."""
    return (np.log(2 * np.pi * variances) + errors**2 / variances) / 2

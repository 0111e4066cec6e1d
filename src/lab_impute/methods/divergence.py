"""Reports an optimizer that has diverged, so that a failed fit cannot produce NaN estimates."""

import numpy as np

from lab_impute.arrays import Floats
from lab_impute.errors import LabImputeError

DIVERGENCE_FIX = (
    "Check the input for extreme values and times, limit the analytes that have them, or choose another method or seed."
)


def require_finite(values: Floats | float, description: str, step: int, step_count: int) -> None:
    """Raise `LabImputeError` unless all `values` are finite.

    Parameters
    ----------
    description : the subject of the message, such as "the deviance of joint_gp"
    step, step_count : the optimizer's step, from 1, and its total
    """
    if not np.isfinite(values).all():
        raise LabImputeError(
            f"The fit diverged at step {step} of {step_count}: {description} must be finite, and got "
            f"{'NaN' if np.isnan(values).any() else 'infinity'}. {DIVERGENCE_FIX}"
        )


def require_finite_loss(loss: float, method_name: str) -> None:
    """Raise `LabImputeError` unless the `loss` of `method_name` on held-out patients is finite."""
    if not np.isfinite(loss):
        raise LabImputeError(
            f"The fit failed: the loss of {method_name} on held-out patients must be finite, and got {loss}. "
            f"{DIVERGENCE_FIX}"
        )

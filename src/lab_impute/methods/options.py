"""The settings that reach the numerical methods. The caller validates them."""

from dataclasses import dataclass, field

from lab_impute.parallel.executors import Executor, ThreadExecutor


@dataclass(frozen=True)
class MethodOptions:
    seed: int = 0
    mice_min_correlation: float = 0.0  # the absolute correlation that a predictor of `mice` needs
    gp_power: float = 1.95  # the exponent of `gp`'s correlation function; GPfit's default
    executor: Executor = field(default_factory=ThreadExecutor)  # for the stages of a fit that split into many tasks

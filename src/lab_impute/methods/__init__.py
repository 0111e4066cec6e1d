"""The registry of the methods that run in Python. To add a method, write its module and register it here.

A method's module has two pure functions. Each also receives the corresponding result of each of the `dependencies`.

    fit(sample: SeriesBatch, options: MethodOptions, *dependency_parameters) -> parameters
    impute(parameters, batch: SeriesBatch, *dependency_estimates) -> Estimate

Importing the registry does not import numba, scipy or pandas.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from lab_impute.methods import notes


@dataclass(frozen=True)
class Method:
    module_name: str  # within this package
    dependencies: tuple[str, ...] = ()
    fallback: str | None = None  # the method that fills the cells that this one cannot
    limitation: notes.Note = notes.NO_ESTIMATE  # the note of those cells
    uses_normalised_values: bool = False  # whether it reads `SeriesBatch.normalised`
    is_storable: bool = False  # whether `persistence.serialization` can store its parameters
    precompile_targets: tuple[str, ...] = ()  # keys of `pipeline.precompile.COMPILE_SECONDS`

    @property
    def module(self) -> ModuleType:
        return import_module(f"{__name__}.{self.module_name}")


# A method is listed after its dependencies and its fallback.
METHODS = {
    "joint_gp": Method("joint_gp", is_storable=True, precompile_targets=("smoother", "likelihood")),
    "stacked": Method(
        "stacked",
        dependencies=("joint_gp",),
        fallback="joint_gp",
        limitation=notes.NO_NEARBY_RESULT,
        is_storable=True,
        precompile_targets=("networks",),
    ),
    "mice": Method(
        "mice",
        fallback="joint_gp",
        limitation=notes.NO_VALUE_RANGE,
        uses_normalised_values=True,
        precompile_targets=("mice",),
    ),
    "gp": Method(
        "gp",
        fallback="joint_gp",
        limitation=notes.TOO_FEW_RESULTS,
        uses_normalised_values=True,
        precompile_targets=("gp",),
    ),
    "3d_mice": Method("three_d_mice", dependencies=("mice", "gp"), fallback="mice", limitation=notes.TOO_FEW_RESULTS),
}
STORABLE_METHODS = tuple(name for name, method in METHODS.items() if method.is_storable)
# The most accurate method, which imputes and forecasts unless the user selects another.
DEFAULT_METHOD = "stacked"
# The state-space model that every stored model, forecast and draw is built on.
BASE_SMOOTHER = "joint_gp"


def get_forecaster(method_name: str) -> str:
    """Return the method that forecasts the features of a run that imputes with `method_name`, which may be in SQL."""
    return method_name if method_name in STORABLE_METHODS else DEFAULT_METHOD


def resolve_prerequisites(method_names: Iterable[str]) -> list[str]:
    """Return the Python methods among `method_names` with all their dependencies and fallbacks, in execution order."""
    required_names = set(method_names)
    for name, method in reversed(METHODS.items()):
        if name in required_names:
            required_names.update(method.dependencies, filter(None, [method.fallback]))
    return [name for name in METHODS if name in required_names]

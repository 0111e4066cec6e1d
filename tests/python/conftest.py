import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings
from support.inputs import generate_labs
from support.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# The slowest files start first, in this order, so that the workers end on short ones and finish together.
SLOW_FILES = ["drivers", "real_data", "docs", "stored_model", "project_shapes", "features", "evaluation", "draws"]
# dbt makes millions of objects, and at Python's own threshold a sixth of a run goes to collecting them.
gc.set_threshold(100_000)
# Each core has its own xdist worker, so more threads would only contend. The tests of threading set their own count.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("LAB_IMPUTE_THREADS", "1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Fill a cold numba cache before the workers start. Otherwise each worker would compile the same functions."""
    from lab_impute.methods import METHODS
    from lab_impute.pipeline.precompile import precompile_functions

    precompile_functions([*METHODS, "features", "draws", "comparisons"])


def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}": rank for rank, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture
def project(tmp_path):
    """A Project with an empty directory."""
    return Project(tmp_path)


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    """A Project that the tests of one file share."""
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture
def labs():
    """A synthetic cohort of 40 admissions and 13 analytes."""
    return generate_labs(40)


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real and reference data. A test that uses it is skipped if there is none."""
    directory = os.environ.get("LAB_IMPUTE_TEST_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("LAB_IMPUTE_TEST_DATA does not name the directory of real and reference data")
    return Path(directory).resolve()

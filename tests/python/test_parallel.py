"""The BLAS thread limit, the JIT cache and precompilation."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numba
from threadpoolctl import threadpool_info

from lab_impute.methods.randomness import hash_counter
from lab_impute.parallel.blas import limit_blas_threads
from lab_impute.parallel.jit import PACKAGE_DIRECTORY, get_cache_directory, jit_entry_point
from lab_impute.parallel.threads import map_in_threads
from lab_impute.statespace.states import compute_decay


def get_blas_thread_counts(_=None):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_limit_holds_for_alternating_and_overlapping_threads(monkeypatch):
    monkeypatch.setenv("LAB_IMPUTE_THREADS", "2")
    default_counts = get_blas_thread_counts()
    with ThreadPoolExecutor(1) as first_thread, ThreadPoolExecutor(1) as second_thread:
        for thread in (first_thread, second_thread, first_thread):
            assert thread.submit(map_in_threads, get_blas_thread_counts, [0, 1]).result() == [{1}, {1}]
            assert get_blas_thread_counts() == default_counts

        first_limit, second_limit = ExitStack(), ExitStack()
        first_thread.submit(first_limit.enter_context, limit_blas_threads()).result()
        second_thread.submit(second_limit.enter_context, limit_blas_threads()).result()
        first_thread.submit(first_limit.close).result()
        assert second_thread.submit(get_blas_thread_counts).result() == {1}
        second_thread.submit(second_limit.close).result()
        assert get_blas_thread_counts() == default_counts


def call_compiled_function(source_directory, **environment):
    process = subprocess.run(
        [sys.executable, "-c", "from lab_impute.methods.probe import get_constant; print(get_constant())"],
        env={**os.environ, "PYTHONPATH": str(source_directory), "PYTHONDONTWRITEBYTECODE": "1", **environment},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return int(process.stdout)


def test_jit_cache_tracks_imported_files_and_is_optional(tmp_path):
    package = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "lab_impute", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "methods/probe.py").write_text(
        "from lab_impute.parallel.jit import jit_entry_point\nfrom lab_impute.statespace.constant import CONSTANT\n"
        "@jit_entry_point\ndef get_constant():\n    return CONSTANT\n"
    )
    for constant in (1, 2):
        (package / "statespace/constant.py").write_text(f"CONSTANT = {constant}\n")
        assert call_compiled_function(tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == constant
    assert len(list((tmp_path / "cache").rglob("*.nbi"))) == 2

    # A directory inside a file cannot be created, even by root.
    assert call_compiled_function(tmp_path, NUMBA_CACHE_DIR=str(package / "__init__.py")) == 2
    assert not list(package.rglob("*.nbi"))


def test_concurrent_decoration_keeps_each_cache_directory():
    user_directory = numba.config.CACHE_DIR
    package_names = {compute_decay: "statespace", hash_counter: "methods"}
    functions = list(package_names) * 100
    with ThreadPoolExecutor(8) as pool:
        dispatchers = list(pool.map(jit_entry_point, functions))
    assert user_directory == numba.config.CACHE_DIR
    actual = [os.path.dirname(dispatcher.stats.cache_path) for dispatcher in dispatchers]
    assert actual == [str(get_cache_directory(package_names[function])) for function in functions]


def test_precompile_targets_compile_the_signatures_of_a_run():
    """The script runs in its own process, where no other test has loaded a compiled function."""
    script = """
from lab_impute import LabFeatures
from lab_impute.datasets import generate_paper_cohort
from lab_impute.methods import METHODS
from lab_impute.methods.forecasting import features, forecasts
from lab_impute.methods.stacked import gap_features, network, training
from lab_impute.pipeline.precompile import COMPILE_SECONDS
from lab_impute.pipeline.precompile_targets import TARGETS
from lab_impute.statespace import likelihood, smoother

assert list(TARGETS) == list(COMPILE_SECONDS)
assert {target for method in METHODS.values() for target in method.precompile_targets} <= set(TARGETS)
for compile_target in TARGETS.values():
    compile_target()
functions = [smoother.run_smoother, likelihood.compute_likelihood_statistics, gap_features.build_gap_features]
functions += [training.backpropagate_loss, network.predict_outputs]
functions += [forecasts.filter_trees, features.summarize_histories]
assert [len(function.signatures) for function in functions] == [1] * len(functions)
labs = generate_paper_cohort(10, 0).to_pandas()
LabFeatures(labs).fit_transform(labs.rename(columns={"collected_at": "predicted_at"})[::50])
assert [len(function.signatures) for function in functions] == [1] * len(functions)
"""
    subprocess.run([sys.executable, "-c", script], check=True)

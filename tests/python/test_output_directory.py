"""The output directory after a rerun, a failure or a kill, and beside the user's own files."""

import itertools
import shutil
import signal
import threading
from pathlib import Path

import pandas as pd
import pytest
from support.inputs import generate_labs
from support.partitions import assert_results_equal, use_partition_count

from lab_impute import LabImputeError, open_database, run_pipeline
from lab_impute.cli import main
from lab_impute.partitions import tasks
from lab_impute.partitions.directory import OutputDirectory, lock_output_directory
from lab_impute.partitions.job import Workspace

LABS = generate_labs(8, analytes=["sodium", "potassium"])
OTHER_LABS = LABS.assign(value=LABS.value + 0.5)


class Killed(BaseException):
    pass


def run_partitions(directory, labs=LABS, **settings):
    with use_partition_count(2):
        return run_pipeline(labs, output_directory=directory, **{"method": "linear", **settings})


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def interrupt_second_partition(monkeypatch, directory, labs=LABS, **settings):
    impute_partition = tasks.impute_partition

    def impute_first_partition(job, index):
        if index:
            raise KeyboardInterrupt
        impute_partition(job, index)

    with monkeypatch.context() as patcher, pytest.raises(KeyboardInterrupt):
        patcher.setattr(tasks, "impute_partition", impute_first_partition)
        run_partitions(directory, labs, **settings)


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reference")
    run_partitions(directory, grid_hours=24)
    return directory


@pytest.fixture
def finished_directory(reference_directory, tmp_path):
    return Path(shutil.copytree(reference_directory, tmp_path / "out"))


def test_finished_output_has_no_temporary_files(reference_directory):
    state_files = [name for name in list_files(reference_directory) if not name.endswith(".parquet")]
    assert state_files == ["_lab_impute/lock", "_lab_impute/manifest.json", "_lab_impute/model.duckdb"]
    assert list_files(reference_directory / "_lab_impute") == ["lock", "manifest.json", "model.duckdb"]


def test_interrupted_run_shows_no_table_and_resumes(reference_directory, tmp_path, monkeypatch, capsys):
    interrupt_second_partition(monkeypatch, tmp_path, grid_hours=24)
    assert [path.name for path in tmp_path.iterdir()] == ["_lab_impute"]
    with pytest.raises(LabImputeError, match="is half built"):
        open_database(tmp_path)
    (finished_file,) = tmp_path.rglob("imputed.parquet")
    modified_time = finished_file.stat().st_mtime_ns
    capsys.readouterr()

    assert_results_equal(run_partitions(tmp_path, grid_hours=24), open_database(reference_directory))
    assert capsys.readouterr().err.startswith("Imputing partitions: resuming after 1 of 2")
    assert (tmp_path / "imputed/part-00000.parquet").stat().st_mtime_ns == modified_time
    assert list_files(tmp_path) == list_files(reference_directory)


@pytest.mark.parametrize(("labs", "settings"), [(OTHER_LABS, {}), (LABS, {"method": "locf"})], ids=["input", "setting"])
def test_unfinished_files_of_another_job_are_not_used(labs, settings, reference_directory, tmp_path, monkeypatch):
    interrupt_second_partition(monkeypatch, tmp_path, labs, grid_hours=24, **settings)
    assert_results_equal(run_partitions(tmp_path, grid_hours=24), open_database(reference_directory))
    assert list_files(tmp_path) == list_files(reference_directory)


def test_ctrl_c_during_a_query_is_an_interrupt(tmp_path, monkeypatch):
    def run_long_query(workspace, _names):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        workspace.session.execute("select sum(hash(range)) from range(1_000_000_000_000)").fetchall()

    monkeypatch.setattr(Workspace, "build_models", run_long_query)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background process ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            run_partitions(tmp_path)
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def test_input_that_changes_during_the_run_is_refused(tmp_path, monkeypatch):
    input_path, parse_cohort = tmp_path / "labs.parquet", tasks.parse_cohort
    LABS.to_parquet(input_path)

    def edit_and_parse(job, index):
        OTHER_LABS.to_parquet(input_path)
        parse_cohort(job, index)

    monkeypatch.setattr(tasks, "parse_cohort", edit_and_parse)
    with pytest.raises(LabImputeError, match="An input file changed"):
        run_partitions(tmp_path / "out", input_path)


def test_same_job_is_not_repeated_unless_a_file_is_missing(finished_directory, reference_directory, capsys):
    run_partitions(finished_directory, grid_hours=24)
    assert "the output is up to date" in capsys.readouterr().err
    (finished_directory / "imputed/part-00001.parquet").unlink()
    with pytest.raises(LabImputeError, match=r"part-00001\.parquet is missing"):
        open_database(finished_directory)
    assert_results_equal(run_partitions(finished_directory, grid_hours=24), open_database(reference_directory))


def test_renamed_hive_directory_starts_a_new_job(tmp_path):
    input_directory = tmp_path / "labs/patient_id=first"
    input_directory.mkdir(parents=True)
    LABS.drop(columns="patient_id").to_parquet(input_directory / "part.parquet")
    run_partitions(tmp_path / "out", tmp_path / "labs/*/*.parquet")
    input_directory.rename(tmp_path / "labs/patient_id=second")
    result = run_partitions(tmp_path / "out", tmp_path / "labs/*/*.parquet")
    assert set(result.get_table("results").patient_id) == {"second"}


def test_new_job_replaces_every_table_and_keeps_other_files(finished_directory):
    own_names = ["grid/notes.txt", "imputed/.DS_Store", "labs.parquet", "mine/part-00000.parquet"]
    for name in own_names:
        (finished_directory / name).parent.mkdir(exist_ok=True)
        (finished_directory / name).write_text("mine")
    run_pipeline(OTHER_LABS, output_directory=finished_directory, method="linear")
    assert [(finished_directory / name).read_text() for name in own_names] == ["mine"] * 4
    assert list_files(finished_directory / "grid") == ["notes.txt"]
    assert not (finished_directory / "grid_wide").exists()
    assert sorted(pd.read_parquet(finished_directory / "results").value) == sorted(OTHER_LABS.value)


def test_table_directory_with_other_files_is_refused(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/part-00000.parquet").write_text("mine")
    with pytest.raises(LabImputeError, match="results has files that lab_impute did not write"):
        run_partitions(tmp_path)
    assert (tmp_path / "results/part-00000.parquet").read_text() == "mine"


def test_own_output_and_the_demo_cannot_replace_a_finished_output(finished_directory, reference_directory, capsys):
    with pytest.raises(LabImputeError, match="which this run would replace"):
        run_partitions(finished_directory, finished_directory / "results/*.parquet")
    assert main(["run", "--demo", "--output-directory", str(finished_directory)]) == 1
    assert "demo would replace the real results" in capsys.readouterr().err
    assert_results_equal(open_database(finished_directory), open_database(reference_directory))


def test_second_run_on_a_directory_is_refused(tmp_path):
    with lock_output_directory(tmp_path), pytest.raises(LabImputeError, match="Another run is writing"):
        run_partitions(tmp_path)


def test_kill_at_any_step_of_publishing_never_shows_a_mixed_output(finished_directory, tmp_path, monkeypatch):
    with monkeypatch.context() as patcher:
        patcher.setattr(OutputDirectory, "finish_publishing", lambda _directory: None)
        run_partitions(finished_directory, OTHER_LABS)  # stages its output beside the earlier one

    def read_values(directory):
        return sorted(open_database(directory).get_table("results").value)

    rename = Path.rename
    for rename_count in itertools.count(0, 3):
        directory, call_indices = shutil.copytree(finished_directory, tmp_path / str(rename_count)), itertools.count()

        def rename_until_killed(path, target, call_indices=call_indices, rename_count=rename_count):
            if next(call_indices) == rename_count and "jobs" in path.parts[:-2]:
                raise Killed
            return rename(path, target)

        with monkeypatch.context() as patcher:
            patcher.setattr(Path, "rename", rename_until_killed)
            try:
                with lock_output_directory(directory):
                    break
            except Killed:
                pass
        with pytest.raises(LabImputeError, match="is half built"):
            open_database(directory)
        with lock_output_directory(directory):
            assert read_values(directory) == sorted(OTHER_LABS.value)
    assert rename_count > 6


def test_command_reuses_and_keeps_the_models_of_its_directory(tmp_path, capsys):
    directory, input_path = tmp_path / "out", tmp_path / "labs.csv"
    arguments = ["run", str(input_path), "--output-directory", str(directory), "--method", "joint_gp"]
    model_ids = []
    for labs, flags in [(LABS, []), (OTHER_LABS, ["--no-refit"]), (OTHER_LABS, ["--export", str(tmp_path / "x.csv")])]:
        labs.to_csv(input_path, index=False)
        assert main([*arguments, *flags]) == 0
        model_ids.append(list(open_database(directory).get_table("model").model_id))
    assert model_ids[0] == model_ids[1] == model_ids[2][:-1]
    assert len(pd.read_csv(tmp_path / "x.csv")) == len(pd.read_parquet(directory / "imputed"))
    assert main([*arguments, "--db", str(tmp_path / "out.duckdb")]) == 1
    assert "Give only one of --db and --output-directory" in capsys.readouterr().err

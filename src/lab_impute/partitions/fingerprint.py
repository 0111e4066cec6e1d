"""Identifies a job by everything that its output depends on, so that files of two jobs are never mixed."""

import hashlib
import json
from pathlib import Path

import duckdb

import lab_impute
from lab_impute.errors import LabImputeError
from lab_impute.io.output_directory import STATE_DIRECTORY
from lab_impute.partitions.job import Job
from lab_impute.pipeline.setting_checks import find_setting_files
from lab_impute.settings import VAR_PREFIX, ResourceSettings


def compute_fingerprint(job: Job) -> str:
    """A hash of the versions, the settings, and each input file's name and content. A copy changes a file's time."""
    settings = job.settings
    values = settings.model_dump(mode="json", exclude=set(ResourceSettings.model_fields), warnings=False)
    for name, paths in find_setting_files(settings).items():
        files = list(map(Path, paths))
        if name != "model_path":  # a run may replace the model that it reads
            _check_outside_output(job, name, files)
        values[name] = [(_list_name_parts(file), _hash_file(file)) for file in files]
    if not settings.refit and not settings.model_path and job.previous_models_path:
        values["model_path"] = _hash_file(job.previous_models_path)
    description = json.dumps([lab_impute.__version__, duckdb.__version__, repr(job.sizes), values])
    return hashlib.sha256(description.encode()).hexdigest()[:32]


def check_input_unchanged(job: Job) -> None:
    """Call this after reading the input. Otherwise the files of an edited input could pass for the original's."""
    if compute_fingerprint(job) != job.fingerprint:
        raise LabImputeError("An input file changed while the run was reading it. Run again once it is complete.")


def _check_outside_output(job: Job, setting_name: str, files: list[Path]) -> None:
    """Refuse input `files` that the output would replace. The copy of a frame in `job.temp_directory` is exempt."""
    output_directory = job.temp_directory.parents[1].resolve()
    table_names = job.stages.public_tables
    for directory in {file.parent.resolve() for file in files if not file.is_relative_to(job.temp_directory)}:
        if any(directory.is_relative_to(output_directory / name) for name in (STATE_DIRECTORY.name, *table_names)):
            raise LabImputeError(
                f"{VAR_PREFIX}{setting_name} matches a file in {directory}, which this run would replace. "
                "Choose another lab_impute_output_directory."
            )


def _list_name_parts(path: Path) -> list[str]:
    """The parts of `path` that a reader can turn into values: its name, and each directory such as `site=1`."""
    return [*(part for part in path.parent.parts if "=" in part), path.name]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

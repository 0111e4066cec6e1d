"""Runs the pipeline's own SQL models on an estimator's clean frames, so that no rule is written a second time.

The frames replace the models that read and clean values. Everything from the times onward is shared.
"""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from lab_impute.arrays import Ints
from lab_impute.dictionary.definition import AnalyteDefinition
from lab_impute.drivers.model_builder import redact_errors
from lab_impute.errors import LabImputeError
from lab_impute.estimators.analytes import ANALYTE_COLUMNS, BOUND_COLUMNS, DEFINITION_COLUMNS, add_definition_columns
from lab_impute.estimators.arrow_inputs import TIME_KEY_COLUMNS, convert_frame
from lab_impute.estimators.frames import ID_COLUMNS, RANGE_COLUMNS, RAW_INPUT_HINT, check_required_columns
from lab_impute.estimators.rendering import get_builder
from lab_impute.estimators.sessions import TableSession, open_session
from lab_impute.io.auxiliary_inputs import normalize_auxiliary_input
from lab_impute.io.frames import convert_pandas_frame
from lab_impute.io.records import select_records
from lab_impute.io.text_tables import normalize_header
from lab_impute.persistence.stored_model import CovariateColumn
from lab_impute.pipeline.cohort import Cohort, Relation
from lab_impute.pipeline.histories import AnalyteProperties, read_analyte_properties
from lab_impute.settings import VAR_PREFIX, Settings
from lab_impute.sql import quote_literal

# What the models' messages call each of the estimators' arguments.
PARAMETERS_BY_VAR = {
    "lab_impute_baseline_path or _model": "baseline",
    "lab_impute_baseline_path": "baseline",
    "lab_impute_prediction_times_path": "X",
    "lab_impute_scores": "scores",
    "lab_impute_score_definitions": "score_definitions",
}

# What int_lab_impute__parsed_times reads: each distinct time as a valid row of an included analyte.
INPUT_SQL = """
select *, null::varchar as collected_time, 'any' as analyte, null::varchar as specimen, null::varchar as unit,
    null::varchar as status, null::varchar as reader_reason_code, {has_encounter_column} as has_encounter_column
from (select distinct patient_id, encounter_id, collected_at, available_at from result_frame)
"""
ANALYTE_MAPPINGS_SQL = "select '' as raw_analyte, '' as raw_specimen, '' as raw_unit, '' as exclusion_code where false"
# A result outside its limits is a rejected report, as in the pipeline. A row with no value only adds a collection.
REPORT_VALUES_SQL = """
select source_row as raw_value_id, analyte_id, if(is_outside_limits, null, value) as value, qualifier,
    {final_rank}::tinyint as status_rank, if(is_outside_limits, 'invalid_number', null) as retraction_type,
    value as converted_value
from result_rows
where result_rows.value is not null
"""
PLAUSIBILITY_SQL = "select raw_time_id, source_row as raw_value_id, null::varchar as reason_code from result_rows"
REFERENCE_RANGES_SQL = """
select raw_time_id, source_row as raw_value_id, reference_low, reference_high
from result_rows
where coalesce(reference_low < reference_high, coalesce(reference_low, reference_high) is not null)
"""
# A clean frame's values are the input's own numbers.
VALIDATED_VALUES_SQL = """
select source_row as raw_value_id, analyte, value, value as source_number, 1 as factor, 0 as source_addend,
    false as is_converted
from result_rows
inner join int_lab_impute__analytes using (analyte_id)
"""
# A clean frame has one unit for each analyte.
UNIT_REJECTIONS_SQL = """
select 0 as scope_id, 0 as raw_time_id, 0 as raw_value_id, 0::bigint as from_us, 0::bigint as until_us where false
"""


class PreparedAnalytes(NamedTuple):
    rows: pa.Table  # int_lab_impute__analytes
    properties: AnalyteProperties


class EstimatorDatabase:
    """Temporary tables under the names of the pipeline's models. Get one from `open_estimator_database`."""

    def __init__(self, session: TableSession, settings: Settings, conventions: str | None) -> None:
        self.session, self.connection, self.settings, self.has_ranges = session, session.connection, settings, False
        variables = {VAR_PREFIX + name: value for name, value in settings.model_dump(exclude_unset=True).items()}
        if conventions is not None:
            variables[f"{VAR_PREFIX}refit"] = False
            stored_model = f"select {quote_literal(conventions)}::json as conventions"
            session.create_view("stg_lab_impute__stored_model", stored_model)
        self.builder = get_builder(variables)

    def build_models(self, *names: str) -> None:
        """Build these `int_lab_impute__` models in order."""
        for name in names:
            self.builder.build_relation(f"int_lab_impute__{name}", self.session)

    def execute(self, statement: str) -> duckdb.DuckDBPyConnection:
        return self.session.execute(statement)

    def call_macro(self, name: str, *args: object, **kwargs: object) -> Any:
        return self.builder.call_macro(name, self.session, *args, **kwargs)

    def get_relation(self, name: str) -> Relation:
        """The `int_lab_impute__` model `name`."""
        return self.connection.table(f"int_lab_impute__{name}")

    def build_analyte_table(self, definitions: Mapping[str, AnalyteDefinition], results: pd.DataFrame) -> pd.DataFrame:
        """Return ANALYTE_COLUMNS for `definitions`. The range of its `results` decides the limits of a percentage."""
        columns = {"analyte": "varchar", "unit": "varchar", "limits": "double[]", "thresholds": "double[]"}
        rows = [
            {"analyte": name, "unit": definition.unit, "limits": definition.limits, "thresholds": definition.thresholds}
            | {column: getattr(definition, column) for column in DEFINITION_COLUMNS}
            for name, definition in definitions.items()
        ]
        dictionary = select_records(self.connection, rows, columns | DEFINITION_COLUMNS).project(
            "*, true as is_required, false as is_paper, null as exclusion_code, "
            "null as reference_range, null as analyte_group, false as has_user_thresholds"
        )
        self.session.load_table("stg_lab_impute__dictionary", dictionary)
        extremes = results.groupby("analyte", observed=True).value.agg(["min", "max"]).reindex(list(definitions))
        values = {"analyte": list(definitions) * 2, "value": pa.array(extremes.to_numpy().ravel("F"), from_pandas=True)}
        validated_values = self.connection.from_arrow(pa.table(values)).project(
            "*, null::varchar as unit, null::varchar as reason_code"
        )
        self.session.load_table("int_lab_impute__validated_values", validated_values)
        self.build_models("analytes")
        return convert_analyte_table(self.get_relation("analytes"))

    def load_analytes(self, analytes: pd.DataFrame) -> None:
        """Create int_lab_impute__analytes from an estimator's analyte table, and set `analyte_properties`."""
        rows, self.analyte_properties = _prepare_analytes(pickle.dumps(analytes))
        self.session.load_table("int_lab_impute__analytes", rows)

    def load_baseline(self, baseline: pd.DataFrame | None, series_relation: str) -> Relation:
        """Return the covariates of `series_relation`, which has series_id and the ids. Some may have none."""
        if baseline is not None:
            check_required_columns(baseline, "The baseline covariates", ["patient_id"])
            rows = self.connection.from_arrow(convert_pandas_frame(baseline, "baseline"))
            self.session.load_table("stg_lab_impute__baseline_file", normalize_auxiliary_input(rows, "baseline"))
        sql = self.call_macro("unpivot_covariates", "baseline", "baseline covariate", series_relation)
        self.session.create_table("baseline_covariates", sql)
        return self.connection.table("baseline_covariates")

    def load_times(self, results: pa.Table, has_encounter_column: bool = True) -> None:
        """Build int_lab_impute__parsed_times from the TIME_KEY_COLUMNS of `results`."""
        self.session.register_table("result_frame", results)
        self.session.create_table("stg_lab_impute__input", INPUT_SQL.format(has_encounter_column=has_encounter_column))
        self.session.create_view("int_lab_impute__analyte_mappings", ANALYTE_MAPPINGS_SQL)
        self.build_models("parsed_times")
        self._check_parsed_times()

    def load_results(self, results: pa.Table, has_encounter_column: bool = True) -> None:
        """Build int_lab_impute__parsed_times, and the relations that replace the models that clean values.

        Parameters
        ----------
        results : from `convert_results`
        has_encounter_column : whether the user's frame has `encounter_id`, even if it is null throughout
        """
        self.has_ranges = RANGE_COLUMNS[0] in results.column_names
        self.load_times(results, has_encounter_column)
        columns = ", ".join(name for name in results.column_names if name not in TIME_KEY_COLUMNS)
        is_same_time = self.call_macro("match_raw_columns", "parsed_times", TIME_KEY_COLUMNS)
        self.session.create_table(
            "result_rows",
            f"select raw_time_id, {columns} "
            f"from result_frame as input inner join int_lab_impute__parsed_times as parsed_times on {is_same_time}",
        )
        report_values = REPORT_VALUES_SQL.format(final_rank=self.call_macro("rank_status", "null::varchar"))
        self.session.create_view("int_lab_impute__report_values", report_values)
        self.session.create_view("int_lab_impute__plausibility", PLAUSIBILITY_SQL)

    def check_duplicates(self) -> None:
        """Raise the error of `build_cohort` for two values at one time, after `load_results`."""
        # The series take long to build, and only a patient's simultaneous results can be duplicates in one.
        times = "result_rows inner join int_lab_impute__parsed_times using (raw_time_id)"
        patient_text = self.call_macro("cast_id_to_text", "raw_patient_id")
        if self._has_repeated_rows(times, f"{patient_text}, collected_us, analyte_id, available_us"):
            self.build_models("specimen_times", "reports")
            self._check_simultaneous_reports()

    def build_cohort(self, baseline: pd.DataFrame | None, baseline_columns: list[CovariateColumn] | None) -> Cohort:
        """Build the models up to int_lab_impute__observed_measurements, after `load_analytes` and `load_results`.

        Without `baseline_columns`, they are fitted on this cohort.
        """
        self.build_models("specimen_times", "reports")
        self._resolve_duplicates()
        self.build_models("collections", "measurements", "series", "observed_measurements")
        series, collections, results = map(self.get_relation, ["series", "collections", "observed_measurements"])
        thresholds = self.analyte_properties.thresholds
        cohort = Cohort(
            self.connection,
            series,
            collections,
            results,
            thresholds.shape[1],
            thresholds=thresholds,
            series_thresholds=self.build_thresholds("series_thresholds"),
        )
        if baseline is not None or baseline_columns:
            cohort.set_baseline(self.load_baseline(baseline, "int_lab_impute__series"), baseline_columns)
        return cohort

    def build_thresholds(self, name: str) -> Relation | None:
        """Build and return `series_thresholds` or `history_thresholds`. It is None if no result has a range."""
        if not self.has_ranges:
            self.session.create_empty_table(f"int_lab_impute__{name}")
            return None
        self.session.create_view("int_lab_impute__reference_ranges", REFERENCE_RANGES_SQL)
        self.build_models(name)
        return self.get_relation(name)

    def build_score_versions(self, score_analytes: pa.Table) -> Relation:
        """Build and return `history_score_versions`, after `result_versions`."""
        self.session.load_table("int_lab_impute__score_analytes", score_analytes)
        self.session.create_view("int_lab_impute__validated_values", VALIDATED_VALUES_SQL)
        self.build_models("score_numbers", "history_score_versions")
        return self.get_relation("history_score_versions")

    def find_collection_rows(self) -> Ints:
        """Return (collections,), the index of a result that has each collection's ids and time."""
        return self.execute(
            """
            select min(source_row) as source_row
            from result_rows
            inner join int_lab_impute__specimen_times as specimens using (raw_time_id)
            inner join int_lab_impute__collections as collections using (row_id, collected_us)
            where specimens.encounter_id is not distinct from collections.encounter_id
            group by row_id order by row_id
            """
        ).fetchnumpy()["source_row"]

    def load_prediction_times(self, times: pa.Table, has_encounters: bool) -> Ints:
        """Build int_lab_impute__prediction_times, after `load_results`.

        Parameters
        ----------
        times : from `convert_times`
        has_encounters : whether any result has an encounter_id, those that were not loaded included

        Returns (times,), each row's `prediction_id`. Equal rows share one.
        """
        self.session.load_table("prediction_rows", times)
        self.session.create_view(
            "stg_lab_impute__prediction_times_file", "select distinct * exclude (source_row) from prediction_rows"
        )
        # The model reads the series only to learn whether any has an encounter.
        has_encounters = has_encounters and self.settings.series == "encounter"
        self.session.create_table("int_lab_impute__series", f"select 1 as encounter_id where {has_encounters}")
        self.build_models("prediction_times", "history_times")
        self.session.create_view("int_lab_impute__history_unit_rejections", UNIT_REJECTIONS_SQL)
        return self.execute(
            """
            select prediction_id from prediction_rows
            inner join int_lab_impute__prediction_times as times using (patient_id, predicted_at)
            where prediction_rows.encounter_id is not distinct from times.encounter_id
            order by source_row
            """
        ).fetchnumpy()["prediction_id"]

    def _check_parsed_times(self) -> None:
        """The frame is clean, so a time that can be read is real, even on a date that often means "unknown"."""
        rejected = "from int_lab_impute__parsed_times where reason_code is not null"
        reason_codes = {code for (code,) in self.execute(f"select distinct reason_code {rejected}").fetchall()}
        for column in ("collected_at", "available_at"):
            if f"invalid_{column}" in reason_codes:
                raise LabImputeError(f"{column} has a value that is not a time. {RAW_INPUT_HINT}")
        if reason_codes:
            self.execute("update int_lab_impute__parsed_times set reason_code = null")

    def _resolve_duplicates(self) -> None:
        """Corrections and the specimens of one collection window are merged. Any other duplicate is an error."""
        if self._has_repeated_rows("int_lab_impute__reports", "row_id, analyte_id"):
            self._check_simultaneous_reports()
            self.build_models("duplicates")
        else:  # that model takes longer than one patient takes to impute
            self.session.create_empty_table("int_lab_impute__duplicates")

    def _check_simultaneous_reports(self) -> None:
        reports = "int_lab_impute__reports where value is not null"
        if self._has_repeated_rows(reports, "series_id, collected_us, analyte_id, available_us"):
            raise LabImputeError(
                "An analyte has two values at one time in one series. Keep one, or give a correction a later "
                f"available_at. {RAW_INPUT_HINT}"
            )

    def _has_repeated_rows(self, relation: str, key_columns: str) -> bool:
        query = f"select 1 from {relation} group by {key_columns} having count(*) > 1 limit 1"
        return bool(self.execute(query).fetchall())


@contextmanager
def open_estimator_database(
    settings: Settings, conventions: str | None = None, inputs: Sequence[pa.Table] = (), caller: str | None = None
) -> Iterator[EstimatorDatabase]:
    """Its rows are gone when the context exits. An error names the estimator's parameters, and holds no data.

    Parameters
    ----------
    conventions : the JSON of a stored model or of `detect_conventions`. Without it, the loaded results decide them.
    inputs : the tables that the caller will load
    caller : names a method that is called repeatedly, so that its small calls share their prepared statements
    """
    pool_key = caller and (caller, settings.model_dump_json(exclude_unset=True), conventions)
    with rename_vars_in_errors(), redact_errors("estimator"), open_session(inputs, pool_key) as session:
        yield EstimatorDatabase(session, settings, conventions)


@contextmanager
def rename_vars_in_errors() -> Iterator[None]:
    """Make a LabImputeError name the estimators' parameters in place of the dbt vars."""
    try:
        yield
    except LabImputeError as error:
        message = str(error)
        for var_name, parameter in PARAMETERS_BY_VAR.items():
            message = message.replace(var_name, parameter)
        raise LabImputeError(message) from None


def detect_conventions(settings: Settings, results: pd.DataFrame) -> str:
    """Return as JSON what only the whole of `results`, from `validate_results`, shows about its times and ids."""
    times = convert_frame(results, TIME_KEY_COLUMNS, "The results")
    with open_estimator_database(settings, inputs=[times]) as database:
        database.load_times(times)
        ((conventions,),) = database.execute(database.call_macro("select_time_conventions")).fetchall()
    return conventions


@lru_cache(maxsize=16)
def _prepare_analytes(pickled_analytes: bytes) -> PreparedAnalytes:
    """An estimator's analyte table is the same in every call. It is pickled so that its content is the cache key."""
    analytes = pickle.loads(pickled_analytes)
    names = ["analyte", *BOUND_COLUMNS, "uses_input_range", *DEFINITION_COLUMNS]
    columns = {name: pa.array(analytes[name], from_pandas=True) for name in names}
    ids = np.arange(len(analytes), dtype=np.int16)
    # The reference range only decides whether tied duplicates agree, and a clean frame has none.
    rows = pa.table({"analyte_id": ids, **columns, "reference_range": pa.nulls(len(ids), pa.list_(pa.float64()))})
    with open_session([rows]) as session:
        session.load_table("analytes", rows)
        return PreparedAnalytes(rows, read_analyte_properties(session.connection.table("analytes")))


def convert_analyte_table(analytes: Relation) -> pd.DataFrame:
    """Return an estimator's analyte table from int_lab_impute__analytes or lab_impute__analytes."""
    table = add_definition_columns(analytes.order("analyte").df()).reindex(columns=ANALYTE_COLUMNS)
    # An earlier release's table lacks the column, and its run read no reference range.
    table["uses_input_range"] = table.uses_input_range.eq(True)
    return table.astype(dict.fromkeys([*BOUND_COLUMNS, "max_gap_hours", "relation_factor"], float))


def list_covariate_names(baseline: pd.DataFrame | None) -> list[str]:
    """Return the names that the columns of `baseline` have in a stored model."""
    names = [normalize_header(str(name)) for name in getattr(baseline, "columns", [])]
    return [name for name in names if name not in ID_COLUMNS]

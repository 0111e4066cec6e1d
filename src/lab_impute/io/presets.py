"""Where each standard input schema stores the standard columns. The macros hold what a preset implies for times.

Each column has a list of alternative sources, of which the first that is not null is used; docs/data.md defines a
source's fields. Besides the standard columns, a preset may define:

    comment                  free text, which may be a censoring limit or the reason why there is no result
    unsupported_value_field  fields that can hold a result in a form that is not a number
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from duckdb import DuckDBPyRelation

from lab_impute.dictionary.aliases import DEFAULT_CODE_SYSTEMS
from lab_impute.dictionary.omop_units import OMOP_UNITS
from lab_impute.io import eicu, fhir, fhir_ranges, fhir_versions, local_codes, mimic, pcornet, sdtm
from lab_impute.io.column_sql import build_sources
from lab_impute.setting_types import ColumnSource

type SourcesByColumn = Mapping[str, list[ColumnSource]]

# The qualifier of each `operator_concept_id`.
OMOP_OPERATORS = {"4171756": "<", "4171754": "<=", "4171755": ">=", "4172704": ">", "4172703": "="}
# OMOP's concept 0 means that nothing was mapped.
NO_CONCEPT_PATTERN = r"^0(\.0)?$"
# A time of day that was stored without its date falls on the epoch of some database or spreadsheet.
EPOCH_DATE_PATTERN = r"^(0001|1753|1899|1900|1970)-(01-01|12-3[01])|^\d\d?[./]\d\d?[./](1899|1900)"
DATE_ONLY_PATTERN = r"^\d{4}-\d\d-\d\d$"
LOINC_CODE_PATTERN = r"^(\d{3,6}-\d)$"
# Only a MIMIC comment's first sentence is the result. The rest is advice, which often has numbers too.
FIRST_SENTENCE_PATTERN = r"(?s)^(.*?)(?:\.\s|\.?$)"
# A MEDS code is an optional prefix, the analyte and an optional unit, separated by double slashes.
MEDS_PREFIX_PATTERN = r"^(?:LAB//(?:RESULT//)?)?(?:(?:LOINC|MIMIC_IV_LABITEM)//?)?"
MEDS_SEGMENT_PATTERN = r"(?:[^/]|/[^/])+"
# SAS's zero, as a reader that takes its floating-point format literally writes it: 5.4e-79.
SAS_ZERO_PATTERN = r"(?i)^5\.[34]\d*e-0?79$"
# In a coded result, digits are a code or a grade and not a measurement.
DIGITS_ONLY_PATTERN = r"^\s*[\d.]+\s*$"
OMOP_UNIT_SOURCES = build_sources(
    ColumnSource(column="unit_concept_id", pattern=rf"^({'|'.join(OMOP_UNITS)})(?:\.0)?$"),
    "unit_source_value",
    ColumnSource(column="unit_concept_id", unless=NO_CONCEPT_PATTERN),
)
FHIR_UNIT_SOURCES = build_sources(
    fhir.UCUM_CODE_COLUMN,
    ColumnSource(column="valueQuantity", path="$.unit"),
    ColumnSource(column="valueQuantity", path="$.code"),
)


@dataclass(frozen=True)
class PresetRange:
    """The columns of a reference range. A row uses them only if its value is read in their unit.

    Attributes
    ----------
    unit_sources : the sources of the bounds' unit
    value_columns : the columns of the results that the range accompanies
    """

    low: str | ColumnSource
    high: str | ColumnSource
    unit_sources: Sequence[ColumnSource]
    value_columns: Sequence[str]


@dataclass(frozen=True)
class Preset:
    """
    Attributes
    ----------
    sources : for each column that does not have its standard name
    code_systems : the fields of BuiltInAnalyte in which an analyte's code is looked up, in order of precedence
    preprocess : transforms the rows before `sources` apply; `fhir.flatten_observations` documents the parameters
    ranges : the schema's reference ranges, in order of precedence
    """

    sources: SourcesByColumn = field(default_factory=dict)
    code_systems: tuple[str, ...] = DEFAULT_CODE_SYSTEMS
    preprocess: Callable[[DuckDBPyRelation, Collection[str], Collection[str]], DuckDBPyRelation] | None = None
    ranges: Sequence[PresetRange] = ()


def _define_sources(**alternatives: str | ColumnSource | list[str | ColumnSource]) -> SourcesByColumn:
    return {
        name: build_sources(*sources) if isinstance(sources, list) else build_sources(sources)
        for name, sources in alternatives.items()
    }


def _define_operator_sources(column: str) -> list[str | ColumnSource]:
    """The qualifier of an OMOP operator concept. Any other text is passed on, and rejected if it is no qualifier."""
    return [
        ColumnSource(column=column, lookup={**OMOP_OPERATORS}),
        ColumnSource(column=column, unless=NO_CONCEPT_PATTERN),
    ]


# By the value of lab_impute_preset.
PRESETS: dict[str | None, Preset] = {
    None: Preset(),
    "mimic": Preset(
        _define_sources(
            patient_id="subject_id",
            encounter_id="hadm_id",
            collected_at="charttime",
            available_at="storetime",
            analyte=[mimic.VENOUS_ANALYTE_COLUMN, "itemid"],
            value=["valuenum", "value"],
            unit="valueuom",
            comment=ColumnSource(column="comments", pattern=FIRST_SENTENCE_PATTERN),
        ),
        code_systems=("mimic", "name"),
        preprocess=mimic.add_venous_analytes,
        ranges=[PresetRange("ref_range_lower", "ref_range_upper", build_sources("valueuom"), ["valuenum", "value"])],
    ),
    "eicu": Preset(
        _define_sources(
            patient_id="patientunitstayid",
            encounter_id="patientunitstayid",
            collected_at="labresultoffset",
            available_at="labresultrevisedoffset",
            analyte="labname",
            value=[eicu.SENT_VALUE_COLUMN, "labresult", "labresulttext"],
            unit=[eicu.SENT_UNIT_COLUMN, "labmeasurenamesystem"],
        ),
        code_systems=("eicu", "name"),
        preprocess=eicu.add_sent_results,
    ),
    "omop": Preset(
        _define_sources(
            patient_id="person_id",
            encounter_id="visit_occurrence_id",
            collected_at=[
                ColumnSource(column="measurement_datetime", unless=EPOCH_DATE_PATTERN),
                "measurement_date",
                "measurement_datetime",
            ],
            collected_time=[ColumnSource(column="measurement_time", unless=DATE_ONLY_PATTERN), "measurement_datetime"],
            analyte=[
                ColumnSource(column="measurement_concept_id", unless=NO_CONCEPT_PATTERN),
                ColumnSource(column="measurement_source_value", pattern=LOINC_CODE_PATTERN),
                "measurement_concept_id",
            ],
            value=["value_as_number", "value_source_value"],
            qualifier=_define_operator_sources("operator_concept_id"),
            unit=[*OMOP_UNIT_SOURCES],
            unsupported_value_field=ColumnSource(column="value_as_concept_id", unless=NO_CONCEPT_PATTERN),
        ),
        ranges=[PresetRange("range_low", "range_high", OMOP_UNIT_SOURCES, ["value_as_number", "value_source_value"])],
    ),
    "meds": Preset(
        _define_sources(
            patient_id="subject_id",
            collected_at="time",
            analyte=ColumnSource(column="code", pattern=f"{MEDS_PREFIX_PATTERN}({MEDS_SEGMENT_PATTERN})"),
            value=["numeric_value", "text_value"],
            qualifier=["qualifier", *_define_operator_sources("value_operator")],
            unit=[
                "unit",
                ColumnSource(column="code", pattern=f"{MEDS_PREFIX_PATTERN}{MEDS_SEGMENT_PATTERN}(?://(.*))?"),
            ],
        ),
        # A name in a MEDS code most likely comes from eICU, where HCO3 means the blood-gas assay.
        code_systems=("loinc", "omop", "mimic", "eicu", "name", "names"),
    ),
    "fhir": Preset(
        _define_sources(
            patient_id=[fhir.PATIENT_COLUMN, ColumnSource(column="subject", path="$.reference", unless="^#")],
            encounter_id=[fhir.ENCOUNTER_COLUMN, ColumnSource(column="encounter", path="$.reference", unless="^#")],
            collected_at=[
                "effectiveDateTime",
                "effectiveInstant",
                ColumnSource(column="effectivePeriod", path="$.start"),
                ColumnSource(column="effectivePeriod", path="$.end"),
                "issued",
            ],
            available_at=[fhir_versions.RELEASED_AT_COLUMN, "issued"],
            analyte=[fhir.SELECTED_CODE_COLUMN, ColumnSource(column="code", path="$.text")],
            specimen=ColumnSource(column="specimen", path="$.display"),
            value=[
                ColumnSource(column="valueQuantity", path="$.value"),
                "valueInteger",
                "valueString",
                ColumnSource(column="valueCodeableConcept", path="$.text", unless=DIGITS_ONLY_PATTERN),
                ColumnSource(column="valueCodeableConcept", path="$.coding[0].display", unless=DIGITS_ONLY_PATTERN),
            ],
            qualifier=ColumnSource(column="valueQuantity", path="$.comparator"),
            unit=[*FHIR_UNIT_SOURCES],
            unsupported_value_field=[element for element in fhir.VALUE_ELEMENTS if element != "valueQuantity"],
        ),
        preprocess=fhir.flatten_observations,
        ranges=[
            PresetRange(
                ColumnSource(column=fhir_ranges.NORMAL_RANGE_COLUMN, path="$.low.value"),
                ColumnSource(column=fhir_ranges.NORMAL_RANGE_COLUMN, path="$.high.value"),
                FHIR_UNIT_SOURCES,
                fhir.VALUE_ELEMENTS,
            )
        ],
    ),
    "tuva": Preset(
        _define_sources(
            patient_id="person_id",
            collected_at=["collection_datetime", "collection_date", "result_datetime", "result_date"],
            available_at=["result_datetime", "result_date"],
            analyte=[local_codes.CODE_COLUMN, *local_codes.TUVA_CODE_HEADERS],
            value="result",
            unit=["normalized_units", "source_units"],
        ),
        preprocess=local_codes.add_tuva_code,
        ranges=[
            PresetRange(
                f"{form}_reference_range_low",
                f"{form}_reference_range_high",
                build_sources(f"{form}_units"),
                ["result"],
            )
            for form in ("normalized", "source")
        ],
    ),
    "sdtm": Preset(
        _define_sources(
            patient_id="USUBJID",
            collected_at="LBDTC",
            analyte=[local_codes.CODE_COLUMN, "LBTESTCD"],
            # A test code does not identify the specimen: GLUC is also urine glucose.
            specimen=["LBSPEC", ColumnSource(column="LBCAT", pattern=r"(?i)(urin|csf|stool)")],
            status="LBSTAT",
            value=[ColumnSource(column="LBSTRESN", unless=SAS_ZERO_PATTERN), "LBSTRESC"],
            unit="LBSTRESU",
            unsupported_value_field="LBORRES",
        ),
        # The analyte of a code in another fluid, such as urine_sodium, is found by its name.
        code_systems=("cdisc", "name"),
        preprocess=sdtm.prepare_rows,
        ranges=[
            PresetRange("LBSTNRLO", "LBSTNRHI", build_sources("LBSTRESU"), ["LBSTRESN", "LBSTRESC"]),
            PresetRange("LBORNRLO", "LBORNRHI", build_sources("LBORRESU"), ["LBORRES"]),
        ],
    ),
    "clif": Preset(
        _define_sources(
            # `labs` names only the hospitalization, unless the user has joined the patient to it.
            patient_id=["patient_id", "hospitalization_id"],
            encounter_id="hospitalization_id",
            collected_at=["lab_collect_dttm", "lab_result_dttm"],
            available_at="lab_result_dttm",
            analyte=["lab_category", "lab_loinc_code", local_codes.CODE_COLUMN],
            specimen=["lab_specimen_category", "lab_specimen_name"],
            value=["lab_value_numeric", ColumnSource(column="lab_value", pattern=FIRST_SENTENCE_PATTERN)],
            unit="reference_unit",
        ),
        preprocess=local_codes.add_clif_code,
    ),
    "pcornet": Preset(
        _define_sources(
            patient_id="PATID",
            encounter_id="ENCOUNTERID",
            collected_at=[pcornet.COLLECTED_DATE_COLUMN, "SPECIMEN_DATE", "RESULT_DATE"],
            collected_time=pcornet.COLLECTED_TIME_COLUMN,
            available_at=pcornet.RELEASED_AT_COLUMN,
            analyte=[ColumnSource(column="LAB_LOINC", unless=pcornet.NULL_FLAVOR_PATTERN), local_codes.CODE_COLUMN],
            specimen=ColumnSource(column="SPECIMEN_SOURCE", unless=pcornet.NULL_FLAVOR_PATTERN),
            value=["RESULT_NUM", pcornet.RAW_VALUE_COLUMN],
            qualifier=pcornet.QUALIFIER_COLUMN,
            unit=pcornet.UNIT_COLUMN,
        ),
        preprocess=pcornet.add_derived_columns,
        ranges=[
            PresetRange(
                pcornet.RANGE_LOW_COLUMN,
                pcornet.RANGE_HIGH_COLUMN,
                build_sources(pcornet.UNIT_COLUMN),
                ["RESULT_NUM", "RAW_RESULT", pcornet.RAW_VALUE_COLUMN],
            )
        ],
    ),
}

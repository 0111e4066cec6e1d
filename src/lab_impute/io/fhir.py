"""Flattens FHIR resources to one row for each Observation and each of its components."""

from collections.abc import Collection, Mapping

from duckdb import DuckDBPyRelation

from lab_impute.io.column_sql import ColumnRenderer, render_error, render_select_list
from lab_impute.io.fhir_ranges import add_normal_range
from lab_impute.io.fhir_versions import IS_WITHDRAWAL_COLUMN, resolve_versions
from lab_impute.io.text_tables import DERIVED_PREFIX
from lab_impute.sql import quote_identifier, quote_literals

SELECTED_CODE_COLUMN = f"{DERIVED_PREFIX}code"
UCUM_CODE_COLUMN = f"{DERIVED_PREFIX}ucum_code"
PATIENT_COLUMN = f"{DERIVED_PREFIX}patient"
ENCOUNTER_COLUMN = f"{DERIVED_PREFIX}encounter"
INHERITED_ELEMENTS = ["subject", "encounter", "issued"]
TIME_ELEMENTS = ["effectiveDateTime", "effectiveInstant", "effectivePeriod"]
UCUM_SYSTEM_PATTERN = r"(?i)unitsofmeasure|ucum|2\.16\.840\.1\.113883\.6\.8$"
# The groups are the server and the relative URL.
REFERENCE_URL_PATTERN = r"^(?:https?://(.*?)/)?([A-Z][A-Za-z]+/[^/]+)(?:/_history/[^/]+)?$"
# Every type that Observation.value[x] can have.
VALUE_TYPES = "Quantity CodeableConcept String Boolean Integer Range Ratio SampledData Time DateTime Period Attachment"
VALUE_ELEMENTS = [f"value{value_type}" for value_type in VALUE_TYPES.split()]
# LOINC by URL or OID, and MIMIC-IV's items. In any other system, the same code may mean another test.
STANDARD_SYSTEM_PATTERN = r"(?i)loinc|2\.16\.840\.1\.113883\.6\.1$|labitems"


def flatten_observations(
    rows: DuckDBPyRelation, analyte_codes: Collection[str], user_codes: Collection[str]
) -> DuckDBPyRelation:
    """Keep a row for each Observation, contained or not, and for each component. Add this module's columns.

    Parameters
    ----------
    rows : one for each resource, with a column for each top-level element
    analyte_codes : every code of the analytes that the run reads, in lower case
    user_codes : those of them that the settings define
    """
    rows = _expand_contained_resources(rows)
    resource_type = ColumnRenderer.from_relation(rows).render_header_text("resourceType")
    rows = _expand_components(resolve_versions(rows.filter(f"coalesce(lower({resource_type}) = 'observation', true)")))
    if IS_WITHDRAWAL_COLUMN in rows.columns:
        # A report in error that has no value withdraws those that were released before it.
        withdrawal = dict.fromkeys(VALUE_ELEMENTS, "null") | {"status": """'"entered-in-error"'::json"""}
        rows = _override_elements(rows, IS_WITHDRAWAL_COLUMN, withdrawal)
    rows = add_normal_range(rows)
    renderer = ColumnRenderer.from_relation(rows)
    expressions = {}
    if code_column := renderer.find_column("code"):
        code = renderer.render_json(code_column)
        expressions[SELECTED_CODE_COLUMN] = _render_selected_code(code, analyte_codes, user_codes)
    if quantity_column := renderer.find_column("valueQuantity"):
        quantity = renderer.render_json(quantity_column)
        is_ucum = f"coalesce(regexp_matches({quantity} ->> 'system', '{UCUM_SYSTEM_PATTERN}'), true)"
        expressions[UCUM_CODE_COLUMN] = f"if({is_ucum}, {quantity} ->> 'code', null)"
    if subject_column := renderer.find_column("subject"):
        expressions[PATIENT_COLUMN] = _render_patient_id(renderer.render_json(subject_column))
    if encounter_column := renderer.find_column("encounter"):
        expressions[ENCOUNTER_COLUMN] = _render_reference(renderer.render_json(encounter_column))
    return rows.project(f"*, {render_select_list(expressions)}") if expressions else rows


def _expand_contained_resources(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """A contained resource takes each of INHERITED_ELEMENTS that it lacks from its container."""
    renderer = ColumnRenderer.from_relation(rows)
    if (contained_column := renderer.find_column("contained")) is None:
        return rows
    container_id = renderer.render_header_text("resourceType") + " || '/' || " + renderer.render_header_text("id")
    own_elements = ["resourceType", "code", "component", "specimen", "referenceRange", *VALUE_ELEMENTS]
    expressions = {element: f"part -> '{element}'" for element in own_elements}
    for element in INHERITED_ELEMENTS:
        expressions[element] = f"coalesce(part -> '{element}', {_render_element(renderer, element)})"
    has_own_time = " or ".join(f"json_exists(part, '{element}')" for element in TIME_ELEMENTS)
    for element in TIME_ELEMENTS:
        expressions[element] = f"if({has_own_time}, part -> '{element}', {_render_element(renderer, element)})"
    container_status = _render_element(renderer, "status")
    is_container_void = f"({container_status} ->> '$') in ('entered-in-error', 'cancelled')"
    expressions["status"] = (
        f"if({is_container_void}, {container_status}, coalesce(part -> 'status', {container_status}))"
    )
    expressions["id"] = f"to_json({container_id} || '#' || (part ->> 'id'))"
    return _expand_parts(rows, contained_column, expressions)


def _expand_components(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """A component has its own code, value and ranges, and inherits its Observation's patient, times and status."""
    if (component_column := ColumnRenderer.from_relation(rows).find_column("component")) is None:
        return rows
    expressions = {element: f"part -> '{element}'" for element in ["code", "referenceRange", *VALUE_ELEMENTS]}
    return _expand_parts(rows, component_column, expressions)


def _expand_parts(rows: DuckDBPyRelation, list_column: str, expressions: Mapping[str, str]) -> DuckDBPyRelation:
    """Add a row for each item of `list_column`, with the elements in `expressions`, whose SQL calls the item `part`."""
    items = f"{ColumnRenderer.from_relation(rows).render_json(list_column)} -> '$[*]'"
    # The row in which `part` is null is the resource itself.
    rows = rows.project(
        f"* exclude ({quote_identifier(list_column)}), unnest([null::json] || coalesce({items}, [])) as part"
    )
    return _override_elements(rows, "part is not null", expressions).project("* exclude (part)")


def _override_elements(rows: DuckDBPyRelation, condition: str, expressions: Mapping[str, str]) -> DuckDBPyRelation:
    """In the rows that meet the SQL `condition`, set each element to its JSON expression in `expressions`."""
    renderer = ColumnRenderer.from_relation(rows)
    overridden_columns = set(map(renderer.find_column, expressions))
    other_columns = [quote_identifier(name) for name in rows.columns if name not in overridden_columns]
    overrides = {
        element: f"if({condition}, {sql}, {_render_element(renderer, element)})" for element, sql in expressions.items()
    }
    return rows.project(", ".join([*other_columns, render_select_list(overrides)]))


def _render_element(renderer: ColumnRenderer, element: str) -> str:
    """`element` as JSON. A column of text that is not JSON holds a primitive, such as a status."""
    if (column := renderer.find_column(element)) is None:
        return "null::json"
    return f"coalesce({renderer.render_json(column)}, to_json({quote_identifier(column)}))"


def _render_reference(reference: str) -> str:
    """The id in the SQL expression `reference`: its relative URL without a version, or else its identifier.

    A reference such as #p1 is unique only within its resource, so it identifies nothing.
    """
    url = f"({reference} ->> 'reference')"
    has_extra_parts = f"starts_with({url}, 'http') or contains({url}, '/_history/')"
    relative_url = f"regexp_replace({url}, '{REFERENCE_URL_PATTERN}', '\\2')"
    identifier = f"concat(({reference} ->> '$.identifier.system') || '|') || ({reference} ->> '$.identifier.value')"
    return (
        f"case when {has_extra_parts} then {relative_url} when not starts_with({url}, '#') then {url} "
        f"else {identifier} end"
    )


def _render_patient_id(subject: str) -> str:
    """As `_render_reference`, but the run stops if two servers have a patient with the same id."""
    patient_id, url = _render_reference(subject), f"({subject} ->> 'reference')"
    server = f"if(starts_with({url}, 'http'), regexp_extract({url}, '{REFERENCE_URL_PATTERN}', 1), null)"
    error = render_error(
        "Two FHIR servers have a patient with the same id, who may be two people. To keep them apart, set "
        "lab_impute_columns to {patient_id: {column: subject, path: $.reference}}."
    )
    window = f"over (partition by {patient_id})"
    return f"if(min({server}) {window} != max({server}) {window}, {error}, {patient_id})"


def _render_selected_code(concept: str, analyte_codes: Collection[str], user_codes: Collection[str]) -> str:
    """Select one coding of the CodeableConcept in the SQL expression `concept`.

    The order of preference is a user's code, a standard one, one without a system, and a local one. Within each, a
    code in `analyte_codes` is preferred. A local code is prefixed with its system, so that it matches no built-in name.
    """
    codings = f"""json_transform({concept} -> 'coding', '[{{"system": "varchar", "code": "varchar"}}]')"""
    user_code_list = quote_literals(user_codes)
    is_user_code = f"list_contains({user_code_list}, lower(coding.code))"
    is_standard = f"regexp_matches(coding.system, '{STANDARD_SYSTEM_PATTERN}')"
    is_local = f"not ({is_user_code} or coalesce({is_standard}, true))"
    code = f"if({is_local}, coding.system || '|' || coding.code, coding.code)"
    rank = (
        f"case when {is_user_code} or list_contains({user_code_list}, lower({code})) then 0 "
        f"when {is_standard} then 2 when coding.system is null then 4 else 6 end "
        f"- list_contains({quote_literals(analyte_codes)}, lower({code}))::integer"
    )
    valid_codings = f"list_filter({codings}, lambda coding: coding.code is not null)"
    return f"list_min(list_transform({valid_codings}, lambda coding: {{'rank': {rank}, 'code': {code}}})).code"

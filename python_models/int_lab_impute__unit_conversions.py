from lab_impute.drivers.dbt_adapter import Dbt, Relation, Session, build_model
from lab_impute.pipeline.unit_conversions import build_unit_conversions


def model(dbt: Dbt, session: Session) -> Relation:
    return build_model(
        dbt,
        session,
        build_unit_conversions,
        stored_model=dbt.ref("stg_lab_impute__stored_model"),
        parsed_values=dbt.ref("int_lab_impute__parsed_values"),
    )

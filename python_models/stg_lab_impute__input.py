from lab_impute.drivers.dbt_adapter import Dbt, Relation, Session, build_model
from lab_impute.pipeline.inputs import read_results


def model(dbt: Dbt, session: Session) -> Relation:
    dbt.ref("stg_lab_impute__dictionary")  # the last of the checks that come before anything is replaced
    return build_model(
        dbt,
        session,
        read_results,
        source_relation=dbt.ref("stg_lab_impute__source"),
        stored_model=dbt.ref("stg_lab_impute__stored_model"),
    )

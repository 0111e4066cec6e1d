from lab_impute.drivers.dbt_adapter import Dbt, Relation, Session, build_model
from lab_impute.pipeline.inputs import read_rejected_rows


def model(dbt: Dbt, session: Session) -> Relation:
    dbt.ref("int_lab_impute__input_checks")  # an unusable input must not replace this table
    return build_model(
        dbt,
        session,
        read_rejected_rows,
        source_relation=dbt.ref("stg_lab_impute__source"),
        stored_model=dbt.ref("stg_lab_impute__stored_model"),
        rejections=dbt.ref("int_lab_impute__rejections"),
    )

from lab_impute.drivers.dbt_adapter import Dbt, Relation, Session, build_model
from lab_impute.pipeline.model_file import read_model_file_patients


def model(dbt: Dbt, session: Session) -> Relation:
    return build_model(
        dbt,
        session,
        read_model_file_patients,
        stored_model=dbt.ref("stg_lab_impute__stored_model"),
        input_patients=dbt.ref("int_lab_impute__input_patients"),
    )

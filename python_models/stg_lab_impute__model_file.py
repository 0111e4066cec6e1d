from lab_impute.drivers.dbt_adapter import Dbt, Relation, Session, build_model
from lab_impute.pipeline.model_file import read_model_file


def model(dbt: Dbt, session: Session) -> Relation:
    dbt.ref("stg_lab_impute__run_config")  # it checks that the path exists
    return build_model(dbt, session, read_model_file)

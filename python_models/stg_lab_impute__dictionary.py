from lab_impute.drivers.dbt_adapter import Dbt, Relation, Session, build_model
from lab_impute.pipeline.dictionary_tables import build_dictionary_table


def model(dbt: Dbt, session: Session) -> Relation:
    return build_model(dbt, session, build_dictionary_table, stored_model=dbt.ref("stg_lab_impute__stored_model"))

from lab_impute.drivers.dbt_adapter import Dbt, Relation, Session, build_model
from lab_impute.pipeline.comparisons import compare_methods


def model(dbt: Dbt, session: Session) -> Relation:
    return build_model(dbt, session, compare_methods, backtest_errors=dbt.ref("int_lab_impute__backtest_errors"))

from lab_impute.drivers.dbt_adapter import Dbt, Relation, Session, build_model
from lab_impute.pipeline.fit import build_fitted_model


def model(dbt: Dbt, session: Session) -> Relation:
    return build_model(
        dbt,
        session,
        build_fitted_model,
        stored_model=dbt.ref("stg_lab_impute__stored_model"),
        analytes=dbt.ref("int_lab_impute__analytes"),
        series=dbt.ref("int_lab_impute__series"),
        collections=dbt.ref("int_lab_impute__collections"),
        measurements=dbt.ref("int_lab_impute__observed_measurements"),
        baseline=dbt.ref("int_lab_impute__baseline"),
        censoring_limits=dbt.ref("int_lab_impute__censoring_limits"),
        conventions=dbt.ref("int_lab_impute__conventions"),
    )

def model(dbt, session):
    from lab_impute.drivers.dbt_adapter import build

    dbt.ref("stg_lab_impute__input")  # nothing is replaced until the input has been read
    return build(dbt, session, "inputs.side_input", "covariates_path")

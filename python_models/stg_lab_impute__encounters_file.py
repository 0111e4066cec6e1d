def model(dbt, session):
    from lab_impute.dbt.glue import build

    dbt.ref("stg_lab_impute__input")  # nothing is replaced until the input has been read
    return build(dbt, session, "read.side_input", "encounters_path")

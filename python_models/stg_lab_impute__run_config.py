from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lab_impute.drivers.dbt_adapter import Dbt, Relation, Session


class MissingLibraryError(Exception):
    __traceback__ = None  # dbt would print it


def model(dbt: Dbt, session: Session) -> Relation:
    dbt.ref("stg_lab_impute__source")  # its checks of the dbt project come first
    # This is the first Python model, so it reports a library that is not installed.
    try:
        from lab_impute.drivers.dbt_adapter import build_model
        from lab_impute.pipeline.run_config import build_run_config
    except ModuleNotFoundError as error:
        message = f"Python cannot import {error.name}. Run: pip install -e dbt_packages/lab_impute"
        raise MissingLibraryError(message) from None
    return build_model(dbt, session, build_run_config)

"""The steps behind the Python models, on plain DuckDB relations."""

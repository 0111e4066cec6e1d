"""What runs the models: the adapter for dbt, and the in-process runner."""

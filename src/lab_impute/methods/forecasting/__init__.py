"""Past-only features and forecasts at prediction times."""

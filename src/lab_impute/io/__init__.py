"""Readers, presets and exports."""

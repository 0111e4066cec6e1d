"""The stored model: its types, serialization, migrations and lookup."""

# Changing a stored key, or the meaning of a network feature, makes a new format. `make settings` gives it to SQL.
FORMAT_VERSION = 3

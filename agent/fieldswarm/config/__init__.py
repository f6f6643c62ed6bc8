"""The mission's tables, and reading them from TOML."""

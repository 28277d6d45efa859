"""Runs the supervised models that fastText trained, from its `.bin` and `.ftz` files."""

"""nncore."""

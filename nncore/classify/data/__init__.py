"""Turns records into examples: which columns are the label and the inputs, and what their cells mean."""

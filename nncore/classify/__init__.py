"""Classifiers of texts and of numeric tables."""

"""Decides which records resemble the text that a model was trained on."""

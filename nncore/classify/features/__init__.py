"""Turns texts into weighted bags of words, word n-grams and character n-grams."""

"""The count-based n-gram model: Kneser-Ney estimation, back-off scoring and ARPA files."""

"""Files in and out: lines and records, atomic writes, model files, and numbers as text."""

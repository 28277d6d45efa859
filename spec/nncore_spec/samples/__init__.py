"""Building blocks for a record's sample arguments, error cases and benchmark."""

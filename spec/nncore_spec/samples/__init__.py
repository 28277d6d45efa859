"""The words in which a record states its samples, its error cases and its benchmark."""

"""Text on the host: reading it, splitting it into tokens, and numbering those."""

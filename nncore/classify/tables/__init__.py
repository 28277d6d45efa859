"""How numbers, dates and categories become the inputs of a net."""

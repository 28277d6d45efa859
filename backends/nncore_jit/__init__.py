"""Python to machine code: translation, linking, the cache, and the facts of the processor."""

"""Text on the host: tokenizers, vocabularies, hashed features and word vectors."""

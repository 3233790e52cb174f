"""Files, Hub sets and generators, turned into `datasets.Dataset`; tokenizers and word vectors."""

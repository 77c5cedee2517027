"""Writing a dataset to a folder of shards, in a way that survives a kill."""

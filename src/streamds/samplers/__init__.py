"""Which items of an indexable source a pass reads, and in what order."""

"""GeneratorDataset, and its two kinds of source."""

"""Values, rows and randomness: what every other layer is made of."""

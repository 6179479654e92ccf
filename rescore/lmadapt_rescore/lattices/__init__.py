"""Word lattices: search through them, and their rescoring."""

"""N-best lists and their rescoring."""

"""Rescoring of n-best lists and lattices with exported language models."""

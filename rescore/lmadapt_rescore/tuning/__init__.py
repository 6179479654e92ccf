"""The weights that mix the costs of a hypothesis, and ways to choose them."""

"""Training: the recipes, the training step, and the run that `lmadapt fit` makes of them."""

"""Back-off n-gram language models: the first pass's old LM, and any other that is to be mixed in."""

"""Several language models of any kind, used as one."""

"""Readers and writers. Each turns a file format into one of the package's own types, or back."""

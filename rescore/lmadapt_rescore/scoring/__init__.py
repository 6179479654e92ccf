"""Running an exported model: its graphs, the scorer over them, and each recording's context."""

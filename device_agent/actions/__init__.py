"""Everything that the person or a chat can ask for. Each module here is found by itself."""

"""What a chat may do and see: limits, the ceiling, grants, privacy, labels, and the log of it all."""

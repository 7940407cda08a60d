"""One module for each group of commands. cli/parser.py says which holds which."""

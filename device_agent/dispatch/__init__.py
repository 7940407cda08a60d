"""How an action is declared, and the one way in which every surface runs it."""

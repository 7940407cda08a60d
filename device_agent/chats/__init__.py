"""What a chat is and what it may do to another. `coordinator` applies every rule here, for every surface."""

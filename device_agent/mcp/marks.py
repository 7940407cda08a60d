"""What the pipe and the agent tell each other inside the MCP stream. The client sees none of it."""

# In a result's `_meta`: where an `--as` chat stands in its turn. The pipe keeps the latest that it has
# passed on, and gives it back when it connects again.
TURN = "peerhail/turn"

# In a result's `_meta`: it holds mail. The pipe answers with a HANDED notification, which says whether the
# client got it.
MAIL = "peerhail/mail"
HANDED = "peerhail/handed"

# In a request's `_meta`: it is being asked again, and this many seconds have passed since the first time.
ELAPSED = "peerhail/elapsed"

# The pipe asks these again after a restart of the agent.
READING_TOOLS = ("list_chats", "read_chat", "wait_for_chats")

"""The chats' tools: one MCP server inside the agent, and the light pipe that each chat runs to reach it."""

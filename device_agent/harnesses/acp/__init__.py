"""Chats that peerhail starts in any program that speaks the Agent Client Protocol."""

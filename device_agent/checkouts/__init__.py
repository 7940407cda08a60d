"""Folders and git: where a chat works, what it has changed, and worktrees for new chats."""

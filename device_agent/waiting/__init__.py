"""Waiting for chats to finish: in a call, or by a notice later."""

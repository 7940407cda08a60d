"""A message's way from its sender's outbox into the other chat, and its receipts' way back."""

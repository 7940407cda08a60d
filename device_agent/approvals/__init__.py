"""What waits for the person's answer."""

"""Which chats there are, here and on other devices, and how an address finds one."""

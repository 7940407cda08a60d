"""The link to devices: from the socket, through the handshake, to posts, mail and presence."""

"""Who is at the other end of a local socket, by the kernel's word and not the client's."""

import os
import socket
import struct
import sys
from contextlib import suppress

import psutil

from device_agent.harnesses.origin import Origin

_SOL_LOCAL, _LOCAL_PEERPID = 0, 2  # macOS, from sys/un.h


def origin_of(connection: socket.socket) -> Origin:
    if sys.platform == "darwin":
        pid = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
    else:
        pid, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    lineage, agent = [pid], os.getpid()
    with suppress(psutil.Error):
        while lineage[-1] > 1 and (parent := psutil.Process(lineage[-1]).ppid()) not in lineage:
            if parent == agent:
                return Origin(tuple(lineage), under_agent=True)
            lineage.append(parent)
    return Origin(tuple(lineage))

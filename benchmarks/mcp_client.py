"""The least that an MCP client can be, so that the server's time is what is measured."""

import json
import select
import subprocess

from benchmarks.arrivals import PATIENCE_S
from tests.support.mcp_chats import HANDSHAKE


class McpClient:
    def __init__(self, machine, *command):
        self.process = machine.launch(*command, stdin=subprocess.PIPE)
        self._id = 0
        self.welcome = self.request("initialize", HANDSHAKE)
        self._write({"method": "notifications/initialized"})

    def _write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def _lines(self):
        unread = b""
        while select.select([self.process.stdout], [], [], PATIENCE_S)[0]:
            if not (chunk := self.process.stdout.read1(1 << 20)):
                break
            *lines, unread = (unread + chunk).split(b"\n")
            yield from lines
        raise RuntimeError("The MCP server did not answer.")

    def request(self, method, params):
        self._id += 1
        self._write({"id": self._id, "method": method, "params": params})
        answer = next(one for one in map(json.loads, self._lines()) if one.get("id") == self._id)
        if "error" in answer or answer["result"].get("isError"):
            raise RuntimeError(f"{method} failed: {answer}")
        return answer["result"]

    def call(self, tool, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"]

    def tools(self):
        return self.request("tools/list", {})["tools"]

    def close(self):
        self.process.kill()
        self.process.communicate()

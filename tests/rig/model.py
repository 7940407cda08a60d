"""A model on loopback that follows scripts and records what it is shown."""

import contextlib
import json
import re
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import ModuleType
from urllib.parse import urlsplit

from tests.rig.apis import anthropic, completions, gemini, responses
from tests.rig.apis.common import Answer, Detour
from tests.rig.request import Request
from tests.rig.steps import Echo, Gate, Say, Step, Think
from tests.rig.waiting import PATIENCE

DEFAULT_REPLY = "Noted."
TITLE = "Scripted chat"

# Tokens are all of one length, so that none is the start of another.
_TOKEN = re.compile(r"script-\d{3}")
_APIS = {
    "/messages": anthropic,
    "/responses": responses,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
    "/chat/completions": completions,
}


@dataclass
class _Script:
    token: str
    steps: tuple
    request: Request | None = None  # The latest that it answered, or is answering.
    first_step: int = 0  # Where the answer to that request began...
    next_step: int = 0  # ...and where the next one begins.
    awaited_call: str | None = None
    done: bool = False


class Model:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.side_calls: list[Request] = []
        self.errors: list[str] = []
        self.refusing = False  # Every request then gets an error.
        self._scripts: dict[str, _Script] = {}
        self._gates: list[Gate] = []
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def script(self, *steps: Step | Callable[[Request], Step]) -> str:
        """Return a token. The first chat that finds it in a prompt or message takes these steps, once."""
        with self._changed:
            token = f"script-{len(self._scripts) + 1:03}"
            self._scripts[token] = _Script(token, steps)
        return token

    def wait_for(self, wanted: str | Callable[[Request], object], timeout: float = PATIENCE) -> Request:
        """The first request, past or future, that shows the model this text or meets this condition."""
        matches = wanted if callable(wanted) else lambda request: request.count(wanted)
        return self._wait(lambda: next(filter(matches, self.requests), None), repr(wanted), timeout)

    def wait_done(self, token: str, timeout: float = PATIENCE) -> Request:
        """The last request of a script, which holds the results of all its calls."""
        script = self._scripts[token]
        self._wait(lambda: script.done, token, timeout)
        return self.requests_of(token)[-1]

    def requests_of(self, token: str) -> list[Request]:
        return [request for request in self.requests if request.script == token]

    def close(self) -> None:
        for gate in self._gates:
            gate.release()
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_) -> None:
        self.close()

    def answer(self, api: ModuleType, request: Request) -> Answer:
        if request.is_side_call:
            self.side_calls.append(request)
            return Answer(text=json.dumps({"title": TITLE}) if api in (anthropic, responses) else TITLE)
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()
            if not (script := self._script_for(request)):
                return Answer(text=DEFAULT_REPLY)
            script.request, script.awaited_call, request.script = request, None, script.token
            position = script.first_step = script.next_step
        answer = Answer()
        while position < len(script.steps) and not answer.call and script.request is request:
            step = script.steps[position]
            position += 1
            match step := step(request) if callable(step) else step:
                case Say(text):
                    answer.text += text
                case Think(text):
                    answer.thought += text
                case Echo():
                    answer.text += request.results[-1]
                case Gate():
                    self._gates.append(step)
                    step.hold()
                case _:
                    answer.call = api.tool_for(step, request)
                    if isinstance(answer.call, Detour):
                        position -= 1
        if not answer.call:
            answer.text = answer.text or DEFAULT_REPLY
        with self._changed:
            if script.request is request:
                script.next_step, script.done = position, not answer.call
                script.awaited_call = answer.id if answer.call else None
                self._changed.notify_all()
        return answer

    def fail(self, error: str) -> None:
        with self._changed:
            self.errors.append(error)
            self._changed.notify_all()

    def _script_for(self, request: Request) -> _Script | None:
        """The newest script not yet started, or else the one that this chat is in the middle of."""
        for token in reversed(_TOKEN.findall("\n".join(request.inputs))):
            if (script := self._scripts.get(token)) and not script.request:
                return script
        for script in self._scripts.values():
            if script.request and request.replaces(script.request):
                script.next_step, script.done = script.first_step, False
                return script
        for entry in reversed(request.entries):
            if entry.kind == "reply" or entry.is_interruption:
                break
            if entry.kind == "call":
                running = (script for script in self._scripts.values() if script.awaited_call)
                return next((script for script in running if script.awaited_call in entry.call_id), None)
        return None

    def _wait(self, condition: Callable, what: str, timeout: float):
        with self._changed:
            self._changed.wait_for(lambda: self.errors or condition(), timeout)
            assert not self.errors, "\n".join(self.errors)
            found = condition()
            latest = "\n".join(map(repr, self.requests[-6:]))
        assert found, f"Waited {timeout} s for {what}. The latest requests:\n{latest}"
        return found


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        path = urlsplit(self.path).path
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        api = next((api for ending, api in _APIS.items() if path.endswith(ending)), None)
        if not api or self.server.model.refusing:
            self.send_error(400 if api else 404)
            return
        try:
            request = api.read(path, json.loads(raw))
            request.headers = {name.lower(): value for name, value in self.headers.items()}
            answer = self.server.model.answer(api, request)
        except Exception:
            # Raised in this thread, it would reach nobody. The test's next wait reports it.
            self.server.model.fail(traceback.format_exc())
            self.send_error(400, "The script failed")
            return
        if request.body.get("stream") or path.endswith(":streamGenerateContent"):
            self._send("text/event-stream", "".join(map(_event, api.events(request, answer))))
        else:
            self._send("application/json", json.dumps(api.whole(request, answer)))

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # An interrupted chat hangs up.
            super().handle()

    def log_message(self, *_) -> None:
        pass

    def _send(self, content_type: str, text: str) -> None:
        payload = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(payload)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(payload)


def _event(event: dict) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"

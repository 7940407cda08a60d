"""What the agent asks of a harness's adapter, and what it offers one.

An adapter reports facts and moves text. Who may do what is decided before an adapter is called, or by
asking `Parcel.admit`. Failures are raised as `PeerhailError`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from device_agent.config import Config
from device_agent.errors import PeerhailError
from device_agent.harnesses.origin import Origin
from device_agent.home import Home
from device_agent.model import Ability, Access, Ending, Status, Transcript, Why
from device_agent.store.shelf import Shelf
from device_agent.store.transcripts import Transcripts


class Chat(Struct, frozen=True, kw_only=True):
    """A chat as its harness knows it now."""

    id: str
    harness: str
    installation: str | None = None  # the agent's name for it, unless it is the harness's first
    title: str
    status: Status
    last_activity: float
    folder: str | None = None
    access: Access | None = None  # what it really runs with; None when that is not known
    can: frozenset[Ability] = frozenset()
    room: int = 0  # how many messages it can be handed now; mail waits while this is 0
    shows_turns: bool = True  # False when we cannot see what it does between our own calls
    answers: bool = True  # False when it has said that it only takes messages
    prompts_person: bool = False  # an MCP elicitation in it can be answered only by a person
    automation: bool = False  # a headless run that neither a person nor peerhail started
    archived: bool = False
    model: str | None = None
    effort: str | None = None
    open_with: str | None = None
    revision: float | None = None  # changes as its transcript grows; None when its harness keeps none

    @property
    def is_closed(self) -> bool:
        return self.status is Status.CLOSED

    @property
    def adapter(self) -> str:
        return self.installation or self.harness


class Past(Struct, frozen=True):
    """What a chat's transcript shows of where it has been."""

    folders: frozenset[str] = frozenset()
    sources: frozenset[str] = frozenset()  # the chats whose history it carries
    whole: bool = True  # False when some of the transcript could not be looked at
    title_of: str | None = None  # the chat whose title it took over, and nothing else


class Letter(Struct, frozen=True):
    """One message as a script gets it. A model gets `Parcel.text`."""

    id: str
    text: str
    sender: str  # an address to answer, "person@DEVICE" or "peerhail"


class Parcel(Protocol):
    """Messages that enter a chat together or not at all. A chat has one parcel out at a time.

    Call `admit` as late as the harness allows, and then end the parcel, once, with `taken`, `returned`,
    `refused` or `lost`. Calls on a parcel that has ended do nothing.
    """

    @property
    def id(self) -> str:
        """New for each hand-over, and part of `text`. Keep text with an id that is not out from the model."""

    @property
    def text(self) -> str:
        """The messages under their labels, inert and ready for a model. It holds each message's id."""

    @property
    def letters(self) -> Sequence[Letter]: ...

    def admit(self, access: Access | None) -> bool:
        """The last check, with the access that the chat has now. On False the parcel has ended."""

    def held(self, why: Why) -> None:
        """The harness has it, and waits for the person. The parcel is still out."""

    def taken(self) -> None:
        """The harness confirms that the text is in the chat's context. The chat is in a turn from here on."""

    def returned(self) -> None:
        """It is known not to have entered the chat, and never will. It is handed over again later."""

    def refused(self, why: Why) -> None: ...

    def lost(self) -> None:
        """The outcome is not known. `Harness.shows` is asked once the chat is running."""


class Launch(Struct, frozen=True, kw_only=True):
    """A chat to start. Its first turn begins at once, with `prompt`."""

    prompt: str
    folder: str
    # A bound: take the widest setting that is not wider, or refuse with `access_ceiling`.
    # None is the harness's own default.
    access: Access | None
    born: Callable[[str], None]  # call with the chat's id before reporting or identifying it
    fork_of: Chat | None = None
    title: str | None = None
    model: str | None = None
    effort: str | None = None
    tools: bool = True  # False: it works alone, with no MCP server's tools, ours or the person's


class Line(Protocol):
    """A local connection from a hook, a pipe or a listener."""

    @property
    def origin(self) -> Origin: ...

    def on_close(self, callback: Callable[[], object]) -> None: ...


class Host(Protocol):
    """The agent, as an adapter sees it."""

    @property
    def home(self) -> Home: ...

    @property
    def config(self) -> Config: ...

    @property
    def transcripts(self) -> Transcripts: ...

    def shelf[T](self, kind: str, record_type: type[T]) -> Shelf[T]:
        """Records that outlive the agent. Open each kind once."""

    async def durable(self) -> None:
        """Returns once everything written so far is on disk."""

    def report(self, chat: Chat) -> None:
        """A chat was found, or something about it changed. Cheap when nothing did."""

    def forget(self, chat: str) -> None:
        """The chat no longer exists, not even to be read."""

    def prompted(self, chat: str) -> None:
        """The person gave the chat a prompt of their own."""

    def turn_ended(self, chat: str, reply: str | None, ending: Ending = ...) -> None:
        """For every turn, however it ended, and before the chat is reported idle or closed.

        `reply` is all that the chat said in it.
        """

    def turn_logged(self, chat: str) -> None:
        """In place of `turn_ended`, where `Harness.read` gives the turn's reply and ending."""

    def interrupted(self, chat: str) -> None:
        """Its turn was cut short, as by the person's Stop in its terminal."""

    async def persons_answer(self, chat: str, text: str) -> bool | None:
        """Puts a permission request of the harness's own among the approvals. None when nobody answered."""


class Harness(ABC):
    """An adapter. It overrides what its harness can do, and the defaults refuse the rest."""

    def __init__(self, host: Host, name: str) -> None:
        self.host = host
        self.name = name

    @abstractmethod
    async def open(self) -> None:
        """Reports the chats that exist, and goes on following them until `close`."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def nearest(self, origin: Origin) -> int | None:
        """Where in the lineage this installation's nearest process is, or None if the caller is not its.

        A caller that has left its parents behind, but shows that it came from here, is past the end.
        """

    @abstractmethod
    async def identify(self, origin: Origin, meta: Mapping[str, Any] | None) -> str:
        """The id of the chat that makes a call: an MCP call with this `_meta`, or (None) any other.

        Asked of the nearest installation only. Raises when the caller is no chat that may act, such as a
        sub-agent.
        """

    async def attend(self, line: Line, request: Mapping[str, Any]) -> object:
        """Answers the adapter's own hooks and helpers. It may wait, and is cancelled if they leave."""
        raise self._lacks("has no hooks that call peerhail")

    async def access(self, chat: Chat) -> Access | None:
        """As fresh as the harness can give it."""
        return chat.access

    async def read(self, chat: Chat, turns: int) -> Transcript:
        """In bounded time and memory, without opening or waking the chat."""
        return self.host.transcripts.read(chat.id, turns)

    async def past(self, chat: Chat) -> Past:
        """Up to this instant. It is asked at each change of the chat's revision, so it must be cheap then."""
        return Past(whole=chat.revision is None)  # a transcript that nobody looks at may hide anything

    async def deliver(self, chat: Chat, parcel: Parcel) -> None:
        """Begins the hand-over. It may return before the parcel ends; if it raises, the parcel is lost."""
        parcel.refused(Why.of(self._lacks("takes no messages")))

    async def shows(self, chat: Chat, message: str) -> bool | None:
        """Whether the message with this id entered the chat. False must mean that it never will."""
        return None

    async def stop(self, chat: Chat) -> bool:
        """Ends the turn and its commands. False when nothing was running."""
        raise self._lacks("cannot be stopped from outside")

    async def start(self, launch: Launch) -> str:
        """Returns the new chat's id, once the chat is reported and busy with its first turn (or past it)."""
        raise self._lacks("cannot be started by peerhail")

    async def update(self, chat: Chat, *, title: str | None = None, archived: bool | None = None) -> None:
        """Called only for what the chat `can`."""
        raise self._lacks("takes no title or archive from outside")

    def _lacks(self, what: str) -> PeerhailError:
        return PeerhailError("unsupported", f"A {self.name} chat {what}.")


class Check(Struct, frozen=True):
    """One line of `peerhail doctor`."""

    subject: str
    ok: bool
    finding: str
    fix: str | None = None


class Connected(Struct, frozen=True):
    """What `connect` did, or with `dry_run` would do."""

    changes: list[str]
    notes: list[str] = []  # what the person should know now
    settings: dict[str, str] = {}  # kept, and given back to the other methods: paths, never secrets


class Integration(ABC):
    """Adds peerhail to a harness and takes it out. `environ` is that of the person's command."""

    @abstractmethod
    def found(self, environ: Mapping[str, str]) -> bool:
        """Whether the program is on PATH. Reads nothing of the harness."""

    def place(self, environ: Mapping[str, str]) -> str:
        """What tells the installation that this shell would run from the harness's others, if it has any."""
        return ""

    def place_of(self, settings: Mapping[str, str]) -> str:
        """The same, of one that is connected."""
        return ""

    @abstractmethod
    async def connect(self, home: Home, environ: Mapping[str, str], *, dry_run: bool) -> Connected: ...

    @abstractmethod
    async def disconnect(self, home: Home, settings: Mapping[str, str]) -> list[str]: ...

    @abstractmethod
    async def check(self, home: Home, settings: Mapping[str, str]) -> list[Check]: ...

    @abstractmethod
    def adapter(self, host: Host, settings: Mapping[str, str]) -> Harness: ...

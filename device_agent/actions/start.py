"""Starts or forks a chat on this device."""

from msgspec.structs import replace

from device_agent.actions.targets import Targets, local_only
from device_agent.chats.local import check_in_use
from device_agent.control.starts import FORK_PROMPT, Plan, Starts
from device_agent.dispatch import wording
from device_agent.dispatch.action import Who, action
from device_agent.dispatch.tool import ToolCall, tool
from device_agent.errors import PeerhailError
from device_agent.model import HERE, ChatView
from device_agent.rules.activity import Step
from device_agent.rules.caller import Caller
from device_agent.rules.labels import named

LOG = "Chat Started"
_FORKED = "Chat Forked"

_CHOICES = ("text", "title", "folder as worktree", "branch", "model", "effort", "access", "orchestra")
_PLAN = [f"plan.{choice}" for choice in _CHOICES]


class ForkPlan(Plan, frozen=True, kw_only=True):
    text: str = FORK_PROMPT


_PLAIN_FORK = ForkPlan()


@action(Who.ACTOR, log=LOG, writes=True, slow=True, key="chat")
async def start(
    caller: Caller,
    step: Step,
    targets: Targets,
    starts: Starts,
    *,
    plan: Plan,
    device: str | None = None,
    cwd: str | None = None,
    environ: dict[str, str] | None = None,
) -> ChatView:
    """When the plan names no folder, the person's chat works in `cwd`, and a chat's in its starter's."""
    if device and targets.directory.device(device) != HERE:
        raise local_only("start a chat there")
    if not (plan.folder or caller.chat):
        plan = replace(plan, folder=cwd)
    return await targets.started(caller, await starts.start(replace(caller, environ=environ), plan), step)


@tool(start, *_PLAN, "device")
async def start_chat(call: ToolCall[ChatView]) -> str:
    """Start a chat on a task. It runs in this checkout, an existing worktree (path), or a new one from
    branch. Settings default to yours."""
    return _in_words(LOG, await call.run())


@action(Who.ACTOR, log=_FORKED, about="address", writes=True, slow=True, key="chat")
async def fork(
    caller: Caller,
    step: Step,
    targets: Targets,
    starts: Starts,
    *,
    address: str | None = None,
    plan: ForkPlan = _PLAIN_FORK,
) -> ChatView:
    target = await targets.here(caller, address, step, "fork its chat")
    check_in_use(target.chat)
    if caller.chat not in (None, target.chat.id):
        raise PeerhailError("unsupported", "A chat can fork only itself.")
    source = targets.registry.require(target.chat.id)
    return await targets.started(caller, await starts.start(caller, plan, source), step)


@tool(fork, *_PLAN)
async def fork_chat(call: ToolCall[ChatView]) -> str:
    """As start_chat, but the new chat carries this one's history."""
    return _in_words(_FORKED, await call.run())


def _in_words(act: str, view: ChatView) -> str:
    return wording.lines(
        f"{act}: {wording.chat(view)}" + (f", in {named(view.checkout)}." if view.checkout else "."),
        view.open_with and f"The person can open it with {named(view.open_with)}.",
        "Tell the person which chat you started, and carry on. You get a message when its work ends.",
    )

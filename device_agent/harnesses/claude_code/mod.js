// Runs inside Claude Code, for what its command hooks cannot do: tell the permission mode as it changes,
// and end a turn. `peerhail connect claude` writes paths.js.
import { AWAIT_STOP, SENDER, TRACES } from "./paths.js";

let turn; // the main loop's, while one runs
let link; // the process that waits for an order to stop, while the chat is at work
let stopping = false;
const commands = new Set(); // the shell calls in flight

async function tellMode($) {
  const { value: mode } = await $.state.get({ plugin: "engine", key: "mode" });
  await $.fs.write(`${TRACES}/${await $.session.id()}.mod`, JSON.stringify({ mode }));
}

async function stop($) {
  stopping = true;
  try {
    const running = [...commands];
    if (turn) await $.turn.abort({ turnId: turn }).catch(() => {});
    // An abort moves a running command to the background, and leaves sub-agents at work.
    const tasks = (await Promise.allSettled(running)).map((call) => call.value?.result?.backgroundTaskId);
    const agents = (await $.agent.list()).filter((agent) => agent.taskStatus === "running");
    const ids = [...tasks, ...agents.map((agent) => agent.id)].filter(Boolean);
    await Promise.allSettled(ids.map((id) => $.tool.call({ tool: "TaskStop", task_id: id })));
  } finally {
    stopping = false;
  }
}

async function awaitStop($) {
  const own = (link = $.process.spawn({ argv: AWAIT_STOP }));
  try {
    for await (const { stream } of own) if (stream === "stdout") await stop($);
  } finally {
    if (link === own) link = undefined;
  }
}

export function register(on) {
  on("session.start", async ($, e, next) => {
    await tellMode($);
    return next(e);
  });
  // After /clear or /resume the same process holds another chat.
  on("classic.SessionStart", async ($, e, next) => {
    await tellMode($);
    return next(e);
  });
  on("state.set", { plugin: "engine", key: "mode" }, async ($, e, next) => {
    await tellMode($);
    return next(e);
  });

  on("session.state", ($, e, next) => {
    if (e.status !== "idle") {
      if (!link) awaitStop($).catch(() => {});
    } else if (link) {
      void link.return();
      link = undefined;
    }
    return next(e);
  });
  on("turn.start", ($, e, next) => {
    if (e.agentId === undefined) turn = e.turnId;
    return next(e);
  });
  on("turn.complete", ($, e, next) => {
    if (e.turnId === turn) turn = undefined;
    return next(e);
  });
  on("tool.call", { tool: "Bash" }, async ($, e, next) => {
    const call = next(e);
    commands.add(call);
    try {
      return await call;
    } finally {
      commands.delete(call);
    }
  });

  // Claude Code tells the model to answer a message with this tool, which cannot reach us.
  on("tool.call", { tool: "SendMessage" }, ($, e, next) =>
    e.to === SENDER
      ? { deny: "Just reply in this turn, or use peerhail's send_message with the address in the label." }
      : next(e),
  );
}

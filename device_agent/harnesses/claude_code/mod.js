// Runs inside Claude Code, for what its command hooks cannot do: tell the permission mode as it changes,
// end a turn, and show the person a request. `peerhail connect claude` writes paths.js.
import { AWAIT_STOP, SENDER, TRACES } from "./paths.js";

let turn; // the main loop's, while one runs
let link; // the process that waits for an order to stop, while the chat is at work
const commands = new Set(); // the main loop's shell calls in flight
const silenced = new Set(); // stopped sub-agents, the news of whose end would wake the chat
let unexplained = false; // the model has yet to hear of the last stop

async function tellMode($) {
  const { value: mode } = await $.state.get({ plugin: "engine", key: "mode" });
  await $.fs.write(`${TRACES}/${await $.session.id()}.mod`, JSON.stringify({ mode }));
}

async function stop($) {
  const running = [...commands];
  unexplained = true;
  if (turn) await $.turn.abort({ turnId: turn }).catch(() => {});
  // An abort moves a running command to the background, and leaves sub-agents at work.
  const tasks = (await Promise.allSettled(running)).map((call) => call.value?.result?.backgroundTaskId);
  const agents = (await $.agent.list()).filter((agent) => agent.taskStatus === "running");
  const ids = [...tasks, ...agents.map((agent) => agent.id)].filter(Boolean);
  for (const agent of agents) silenced.add(agent.id);
  await Promise.allSettled(ids.map((id) => $.tool.call({ tool: "TaskStop", task_id: id })));
}

async function awaitStop($) {
  const own = (link = $.process.spawn({ argv: AWAIT_STOP }));
  try {
    for await (const { stream } of own) if (stream === "stdout") await stop($);
  } finally {
    if (link === own) link = undefined;
  }
}

function showInFull($, { tool, tool_use_id, text, ...options }) {
  const spelled = (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`;
  const show = (prefix, line) => {
    const inert = line.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spelled);
    // A row of the log is cut at 2,000 characters.
    for (const part of inert.match(/.{1,900}/gu) ?? [""]) $.ui.log(prefix + part);
  };
  show("the whole request, with ", JSON.stringify(options));
  for (const line of text.split("\n")) show("> ", line);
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
    if (e.status === "idle" && link) {
      void link.return();
      link = undefined;
    }
    return next(e);
  });
  on("turn.start", ($, e, next) => {
    if (e.agentId === undefined) turn = e.turnId;
    // Not before: a chat is busy also while its hooks look at a prompt, and an order would then stop nothing.
    if (!link) awaitStop($).catch(() => {});
    return next(e);
  });
  on("turn.complete", ($, e, next) => {
    if (e.turnId === turn) turn = undefined;
    return next(e);
  });
  on("prompt.submit", ($, e, next) => {
    const task = e.origin.kind === "task-notification" && e.text.match(/<task-id>(.*?)<\/task-id>/)?.[1];
    if (silenced.delete(task)) return { drop: "peerhail stopped this chat and its sub-agents." };
    if (!unexplained) return next(e);
    unexplained = false;
    // What an abort leaves in the history reads as if the work should go on.
    const note = "The last turn was stopped through peerhail, with the person's consent. Its commands were ended.";
    return next({ ...e, context: [...(e.context ?? []), note] });
  });
  on("tool.call", { tool: "Bash" }, async ($, e, next) => {
    const call = next(e);
    if (e.agentId === undefined) commands.add(call);
    try {
      return await call;
    } finally {
      commands.delete(call);
    }
  });

  // Claude Code cuts our prompt to three lines of its width, so what is to be approved shows above it.
  on("tool.call", { tool: /^mcp__plugin_peerhail_peerhail__/ }, ($, e, next) => {
    if (typeof e.text === "string" && e.agentId === undefined) showInFull($, e);
    return next(e);
  });

  // Claude Code tells the model to answer a message with this tool, which cannot reach us.
  on("tool.call", { tool: "SendMessage" }, ($, e, next) =>
    e.to === SENDER
      ? { deny: "Just reply in this turn, or use peerhail's send_message with the address in the label." }
      : next(e),
  );
}

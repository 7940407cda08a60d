// The open chat's latest turns, followed by the messages that are still on their way to it.

import { byId, h, show } from "./dom.js";
import { deviceOf, readAgain, state } from "./store.js";
import { dot, empty, exact, name, progress, prose, time, withCode } from "./text.js";

// This close to the end, the view follows new text.
const NEAR_END_PX = 40;

const FROM = {
  chat: "From chat",
  person: "From you",
  friend: "Task from friend",
  orchestrator: "From orchestrator",
  peerhail: "From peerhail",
};

export const label = ({ kind, name: who, device }) =>
  h("span.label", {}, FROM[kind], who && [" ", h("b", {}, name(who))], device && [" on ", name(device)]);

/** `record` is what this device knows of the message's way, if anything. */
function bubble(key, kind, heading, text, record) {
  return h(
    "article.message",
    { "data-key": key, "data-from": kind, "data-state": record?.state },
    h("header", {}, heading, record && [time(record.sent_at ?? record.at), progress(record)]),
    h("div.text", { dir: "auto" }, exact(text)),
    record?.reason && h("p.hint", {}, withCode(record.reason)),
  );
}

function message({ id, sender, text, cut }, record) {
  const heading = sender ? label(sender) : h("span.label", {}, cut ? "The end of a message" : "Prompt");
  return bubble(id ?? text.slice(0, 80), sender?.kind, heading, text, record);
}

const reply = (key, text) => text && h("article.reply.text", { "data-key": `reply ${key}` }, prose(text));

/** Those that no turn shows. One that failed stays until a later one has been delivered. */
function outstanding({ messages, turns, readPast }) {
  const shown = new Set(turns?.flatMap((turn) => turn.parts.map((part) => part.id)));
  const incoming = messages.filter((one) => one.incoming);
  const lastDelivered = incoming.findLastIndex((one) => one.state === "delivered");
  const failed = (one) => ["refused", "expired", "unconfirmed"].includes(one.state);
  return incoming.filter(
    (one, at) => !shown.has(one.id) && !readPast.has(one.id) && !(failed(one) && at < lastDelivered),
  );
}

const notice = (key, ...content) => h("p.notice", { "data-key": key }, content);

function standing({ view, listed, readError }) {
  const device = deviceOf(view);
  if (!listed) return notice("state", "This chat is no longer listed.");
  if (device && !device.self && (device.stale || device.presence !== "online")) {
    return notice("state", name(view.device), " cannot be reached now. Messages wait until it is back.");
  }
  if (readError)
    return notice("state", withCode(readError), h("button", { onclick: () => readAgain(state.open) }, "Read again"));
  const opener = view.open_with && [" Open it with ", h("code", {}, exact(view.open_with))];
  return {
    busy: h("p.working", { "data-key": "state" }, dot("busy"), "Working"),
    "needs-input": notice("state", "It needs your input.", opener),
    closed: notice("state", "It is not running. Messages wait until it is resumed.", opener),
  }[view.status];
}

function conversation(open) {
  if (open.view.archived) return empty("Archived", "An archived chat cannot be read or messaged.");
  const records = new Map(open.messages.map((one) => [one.id, one]));
  const turns = (open.turns ?? []).map(({ parts, reply: text }) => [
    parts.map((part) => message(part, records.get(part.id))),
    reply(parts[0]?.id ?? parts[0]?.text.slice(0, 80), text),
  ]);
  // Until the first read has ended, every delivered message would pass for a new one.
  const waiting = open.turns || open.readError ? outstanding(open) : [];
  const blank = open.turns && !turns.length && !waiting.length;
  return [
    !open.turns && !open.readError && h("p.working", { "data-key": "loading" }, "Reading…"),
    blank && empty("No turns yet", "What this chat is asked, and what it replies, shows here."),
    turns,
    waiting.map((one) => message(one, one)),
    standing(open),
  ];
}

function tasks(friend) {
  const theirs = state.tasks.filter((task) => task.friend === friend);
  if (!theirs.length) return empty("No tasks yet", "Write one below. Its result will show here.");
  return theirs.map((task) => {
    const sender = task.direction === "sent" ? { kind: "person" } : { kind: "friend", name: friend };
    return [bubble(task.id, sender.kind, label(sender), task.text, task), reply(task.id, task.result)];
  });
}

function content(open) {
  if (open?.friend) return tasks(open.friend);
  if (open?.view) return conversation(open);
  return state.chats.length
    ? empty(
        "Pick a chat",
        "Read it and message it here. `j` and `k` move through the list; `?` shows all keys.",
      )
    : empty(
        "No chats yet",
        "Run `peerhail connect claude` or `peerhail connect codex`, and its chats appear.",
      );
}

const thread = byId("thread");
let drawn = null;
let height = 0;

const wasAtEnd = () => thread.scrollHeight - thread.scrollTop - height < NEAR_END_PX;

export function scrollToEnd() {
  thread.scrollTop = thread.scrollHeight;
}

export function drawThread() {
  const follows = wasAtEnd() || drawn !== state.open;
  show(thread, h("div", { "data-key": state.open?.key }, content(state.open)));
  if (follows) scrollToEnd();
  drawn = state.open;
}

// The box below grows with its draft, and in a narrow window the whole pane comes and goes.
new ResizeObserver(() => {
  if (!height || wasAtEnd()) scrollToEnd();
  height = thread.clientHeight;
}).observe(thread);

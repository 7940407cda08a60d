// Everything that waits for the person, each with its exact text: approvals, held messages, tasks, proposals.

import { call } from "./agent.js";
import { byId, h, show } from "./dom.js";
import { change, deviceOf, select, state } from "./store.js";
import { exact, name, problem, time } from "./text.js";

// A card that has just appeared or moved takes no click for this long: the click was meant for another.
const SETTLE_MS = 500;
const LEVELS = ["read-only", "workspace-write", "full"];

const APPROVE = { yes: "Approve", no: "Deny" };
const KINDS = {
  message: { ...APPROVE, title: "Send a message", verb: "wants to message" },
  stop: { ...APPROVE, title: "Stop a chat", verb: "wants to stop" },
  start: { ...APPROVE, title: "Start a chat", verb: "wants to start a chat in" },
  fork: { ...APPROVE, title: "Fork a chat", verb: "wants to fork itself in" },
  update: { ...APPROVE, title: "Update a chat", verb: "wants to change" },
  task: { ...APPROVE, title: "Send a task", verb: "wants to send a task to" },
  permission: {
    title: "Permission",
    verb: "needs your permission in",
    plain: true,
    yes: "Allow",
    no: "Deny",
  },
  input: { title: "Needs input", verb: "waits for you in", plain: true },
  take: { title: "Held message", verb: "wrote to", yes: "Deliver", no: "Refuse" },
  run: { title: "Friend's task", verb: "asks you to run this in", plain: true, yes: "Run", no: "Decline" },
  result: { title: "Task result", verb: "has a result for", yes: "Send result", no: "Withhold" },
};

// By request, in the order in which this page first saw them, so that a new one never pushes another down.
const cards = new Map();

function note(id, changes) {
  if (cards.has(id)) Object.assign(cards.get(id), changes);
  change();
}

async function answer(id, method, params) {
  if (cards.get(id).busy) return;
  note(id, { busy: true, error: null });
  try {
    const result = await call(method, { id, ...params });
    const others = (all) => all.filter((one) => one.id !== id);
    Object.assign(state, { approvals: others(state.approvals), proposals: others(state.proposals) });
    note(id, { busy: false });
    return result;
  } catch (error) {
    // It may be off the list by now, as one that has lapsed. The card stays until the person has seen why.
    note(id, { busy: false, error: error.message });
  }
}

const field = (label, control) => h("label", {}, h("span", {}, label), control);

const choice = (key, values, chosen, none) =>
  h(
    "select",
    { name: key },
    none && h("option", { value: "" }, none),
    values.map((value) => h("option", { "data-key": value, selected: value === chosen }, value)),
  );

function harnessField(chosen) {
  const connected = state.status?.harnesses ?? [];
  return field("Harness", choice("harness", connected, chosen, !connected.length && "none connected"));
}

function terms(id) {
  const checkouts = state.chats
    .filter((chat) => chat.checkout && deviceOf(chat)?.self)
    .map((chat) => chat.checkout);
  const list = `folders-${id}`;
  const folder = {
    name: "folder",
    list,
    required: true,
    autocomplete: "off",
    placeholder: "The folder's full path",
  };
  return h(
    "div.fields",
    {},
    h("div.wide", {}, field("Project", h("input", folder))),
    h(
      "datalist",
      { id: list },
      [...new Set(checkouts)].sort().map((value) => h("option", { value })),
    ),
    field("Access", choice("access", LEVELS, LEVELS[0])),
    harnessField(),
  );
}

function card(id, { title, at, onYes, onNo, yes, no, extra }, ...content) {
  const { busy, error, settling, gone } = cards.get(id);
  const onsubmit = (event) => {
    event.preventDefault();
    const given = [...new FormData(event.target)].filter(([key, value]) => value || key === "brief");
    onYes(Object.fromEntries(given));
  };
  // Not `disabled`, which would drop the focus.
  const inactive = (busy || state.link !== "up") && "true";
  const buttons = [
    h("button.primary", { "aria-disabled": inactive }, yes),
    h("button", { type: "button", "aria-disabled": inactive, onclick: onNo }, no),
    extra,
  ];
  const close = h(
    "button",
    { type: "button", "data-key": "close", onclick: () => note(id, { error: null }) },
    "Close",
  );
  return h(
    "form.card",
    { "data-key": id, "data-settling": Boolean(settling), "aria-label": title, tabindex: "-1", onsubmit },
    h("header", {}, h("h3", {}, title), time(at)),
    content,
    problem(error),
    h("footer", {}, gone && error ? close : yes && buttons),
  );
}

const party = (text) => h("b", {}, name(text));
const quote = (text) => text && h("blockquote.text", { dir: "auto" }, exact(text));

function approval({ id, action, chat, target, text, details, asked_at }) {
  const kind = KINDS[action] ?? { ...APPROVE, title: action, verb: "→" };
  const onYes = (given) => answer(id, "approve", action === "run" ? { terms: given } : {});
  return card(
    id,
    { ...kind, at: asked_at, onYes, onNo: () => answer(id, "deny") },
    h("p", {}, party(chat), ` ${kind.verb} `, kind.plain ? target : party(target)),
    quote(text),
    details && h("p.hint.text", {}, exact(details)),
    action === "run" && terms(id),
  );
}

function proposal({ id, chat, brief, folder, harness, proposed_at }) {
  const { editing } = cards.get(id);
  const onYes = async (given) => {
    const started = await answer(id, "start_proposal", given);
    if (started) select({ chat: started.chat.address });
  };
  const edit = () => {
    note(id, { editing: !editing });
    byId(`brief-${id}`)?.focus();
  };
  const extra = h("button.quiet", { type: "button", onclick: edit }, editing ? "Undo edits" : "Edit");
  const onNo = () => answer(id, "dismiss_proposal");
  return card(
    id,
    { title: "Orchestra proposal", at: proposed_at, yes: "Start", no: "Dismiss", onYes, onNo, extra },
    h(
      "p",
      {},
      party(chat),
      " proposes work",
      folder && [" in ", h("b", { title: folder }, name(project(folder)))],
    ),
    editing
      ? h("textarea", { id: `brief-${id}`, name: "brief", "aria-label": "Brief" }, brief)
      : quote(brief),
    h(
      "div.fields",
      {},
      field("Access", choice("access", LEVELS, null, "harness default")),
      harnessField(harness),
    ),
  );
}

const project = (folder) => folder.split("/").at(-1);

export const waitingCount = () => state.approvals.length + state.proposals.length;

function settle(id) {
  const known = cards.get(id);
  clearTimeout(known.settling);
  known.settling = setTimeout(() => note(id, { settling: null }), SETTLE_MS);
}

export function drawRequests() {
  const waiting = new Map([
    ...state.approvals.map((one) => [one.id, () => approval(one)]),
    ...state.proposals.map((one) => [one.id, () => proposal(one)]),
  ]);
  let moved = false;
  for (const [id, known] of cards) {
    known.gone = !waiting.has(id);
    // The agent takes a request off its list while it starts the chat, and puts it back if that fails.
    if (known.gone && !known.busy && !known.error) moved = cards.delete(id);
    else if (moved) settle(id);
  }
  for (const [id, draw] of waiting) {
    if (!cards.has(id)) {
      cards.set(id, {});
      settle(id);
    }
    cards.get(id).draw = draw;
  }
  const section = byId("requests");
  const hadFocus = section.contains(document.activeElement);
  show(
    section,
    h("h2", {}, "Waiting for you", waiting.size > 0 && h("span.count", {}, String(waiting.size))),
    [...cards.values()].map(({ draw }) => draw()),
    !cards.size && h("p.hint", {}, "Nothing. Approvals, held messages, tasks and proposals show here."),
  );
  // To the list and not to the next button, so that a repeated key approves nothing unread.
  if (hadFocus && !section.contains(document.activeElement)) section.focus({ preventScroll: true });
}

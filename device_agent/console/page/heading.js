// The open chat's title and facts, and what can be done to a chat of this device.

import { call } from "./agent.js";
import { byId, h, show } from "./dom.js";
import { change, deviceOf, state } from "./store.js";
import { dot, name, problem } from "./text.js";

// By the store's `open`, so that it is forgotten when another chat is opened.
const local = new WeakMap();

function note(open, changes) {
  local.set(open, { ...local.get(open), ...changes });
  change();
}

async function act(open, method, params = {}) {
  try {
    const { chat } = await call(method, { address: open.chat, ...params });
    open.view = chat;
    note(open, { error: null, renaming: false });
  } catch (error) {
    note(open, { error: error.message });
  }
}

function renaming(open) {
  const leave = () => byId("rename")?.focus();
  const onsubmit = async (event) => {
    event.preventDefault();
    await act(open, "update", { title: event.target.elements.title.value });
    if (!local.get(open).renaming) leave();
  };
  const cancel = () => {
    note(open, { renaming: false, error: null });
    leave();
  };
  const onkeydown = (event) => {
    if (event.key === "Escape") cancel();
  };
  return h(
    "form",
    { onsubmit, onkeydown },
    h("input", { id: "title", name: "title", "aria-label": "Title", required: true, autocomplete: "off" }),
    h("button.primary", {}, "Save"),
    h("button", { type: "button", onclick: cancel }, "Cancel"),
  );
}

function actions(open) {
  const chat = open.view;
  const button = (id, label, onclick) => h("button.quiet", { id, "data-key": id, onclick }, label);
  const toggle = (flag, on, off) =>
    button(`toggle-${flag}`, chat[flag] ? off : on, () => act(open, "update", { [flag]: !chat[flag] }));
  const rename = () => {
    note(open, { renaming: true });
    byId("title").value = chat.title;
    byId("title").focus();
    byId("title").select();
  };
  const stoppable = chat.can.includes("stop") && ["busy", "needs-input"].includes(chat.status);
  return h(
    "div.actions",
    {},
    open.listed && [
      stoppable && h("button.danger", { "data-key": "stop", onclick: () => act(open, "stop") }, "Stop"),
      !chat.archived && [button("rename", "Rename", rename), toggle("pinned", "Pin", "Unpin")],
    ],
    (open.listed || chat.archived) && toggle("archived", "Archive", "Unarchive"),
  );
}

function facts(chat, status) {
  const fact = (text, title) => text && h("li", { title }, name(text));
  return h(
    "ul.facts",
    {},
    h("li", {}, dot(status), status.replace("-", " ")),
    fact(`${chat.harness} on ${chat.device}`, chat.address),
    fact([chat.project, chat.branch].filter(Boolean).join(" / "), chat.checkout),
    fact(
      chat.uncommitted_count && `${chat.uncommitted_count} uncommitted`,
      chat.uncommitted_files.join("\n"),
    ),
    fact(chat.access && `${chat.access} access${chat.skips_prompts ? ", no prompts" : ""}`),
    fact(chat.orchestra && "orchestrator"),
    fact(chat.role && `${chat.role} agent`),
    fact(chat.private && "private"),
  );
}

function content(open) {
  if (open?.friend) {
    const about = h("li", {}, "A friend can be sent tasks. Each runs only once they have approved it.");
    return [h("h1", {}, name(open.friend)), h("ul.facts", {}, about)];
  }
  if (!open?.view) return null;
  const { renaming: isRenaming, error } = local.get(open) ?? {};
  const elsewhere = h(
    "span.hint",
    { title: "Another device's chats can only be read and messaged" },
    "remote",
  );
  return [
    isRenaming ? renaming(open) : h("h1", {}, name(open.view.title)),
    !isRenaming && (deviceOf(open.view)?.self ? actions(open) : elsewhere),
    facts(open.view, open.listed ? open.view.status : "unknown"),
    problem(error),
  ];
}

export const drawHeading = () => show(byId("heading"), content(state.open));

// Keyboard shortcuts. None approves anything, and none but Escape acts while the person types.

import { byId, h, show } from "./dom.js";
import { step } from "./sidebar.js";
import { change } from "./store.js";

const dialog = byId("shortcuts");

const goTo = (pane, id) => () => {
  change({ pane });
  byId(id).focus();
};

const SHORTCUTS = {
  j: ["Next chat", () => step(1)],
  k: ["Previous chat", () => step(-1)],
  "/": ["Filter chats", goTo("chats", "filter")],
  m: ["Write a message", goTo("chat", "draft")],
  w: ["Go to what is waiting, then Tab to its buttons", goTo("waiting", "requests")],
  r: ["Rename the chat", () => byId("rename")?.click()],
  p: ["Pin or unpin the chat", () => byId("toggle-pinned")?.click()],
  "?": ["These shortcuts", () => dialog.showModal()],
};

const row = (key, what) => [h("dt", {}, h("code", {}, key)), h("dd", {}, what)];

show(
  dialog,
  h("h2", {}, "Keyboard shortcuts"),
  h(
    "dl",
    {},
    Object.entries(SHORTCUTS).map(([key, [what]]) => row(key, what)),
    row("Esc", "Leave a field"),
  ),
  h("button", { onclick: () => dialog.close() }, "Close"),
);

byId("help").onclick = () => dialog.showModal();

addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.isComposing || dialog.open) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape") event.target.blur();
  } else if (Object.hasOwn(SHORTCUTS, event.key)) {
    event.preventDefault();
    SHORTCUTS[event.key][1]();
  }
});

// The `@` menu. A picked entry becomes plain text that gives the model an exact address and what to do with it.

import { byId, h, show } from "./dom.js";
import { matches, newestFirst } from "./sidebar.js";
import { state } from "./store.js";
import { name } from "./text.js";

const RECENT_CHATS = 8;

const draft = byId("draft");
const menu = byId("mentions");
const quoted = JSON.stringify;

let entries = [];
let active = 0;

/** What is being typed after an `@` that starts a word. */
const typed = () => /(?:^|[\s(])@([^\s@"]*)$/.exec(draft.value.slice(0, draft.selectionStart))?.[1];

function find(query) {
  const entry = (kind, title, about, hint) => ({ kind, title, about, text: `@${quoted(title)} (${hint}) ` });
  // The model could not reach these, and a private chat's title is not for other chats.
  const reachable = (chat) =>
    !chat.archived && !chat.private && !chat.role && chat.address !== state.open.chat;
  const chats = state.chats
    .filter((chat) => reachable(chat) && matches(query, chat.title, chat.device, chat.project))
    .toSorted(newestFirst)
    .slice(0, RECENT_CHATS);
  const named = (all) => all.filter((one) => matches(query, one.name));
  return [
    ...chats.map(({ title, device, address }) =>
      entry("chat", title, device, `peerhail chat ${address}; use read_chat or send_message`),
    ),
    ...named(state.devices).map((one) =>
      entry("device", one.name, one.presence, "a peerhail device; use list_chats"),
    ),
    ...named(state.friends).map((one) => entry("friend", one.name, "", "a peerhail friend; use send_task")),
  ];
}

function draw() {
  const option = (entry, at) =>
    h(
      "li",
      {
        id: `mention-${at}`,
        role: "option",
        "aria-selected": String(at === active),
        onclick: () => pick(entry),
      },
      h("span.kind", {}, entry.kind),
      h("span.title", {}, name(entry.title)),
      h("span.hint", {}, name(entry.about)),
    );
  show(menu, entries.map(option));
  menu.hidden = !entries.length;
  if (entries.length) draft.setAttribute("aria-activedescendant", `mention-${active}`);
  else draft.removeAttribute("aria-activedescendant");
  menu.children[active]?.scrollIntoView({ block: "nearest" });
}

export function closeMentions() {
  entries = [];
  draw();
}

function pick(entry) {
  const query = typed();
  if (query === undefined) return closeMentions();
  const end = draft.selectionStart;
  draft.setRangeText(entry.text, end - query.length - 1, end, "end");
  draft.dispatchEvent(new Event("input"));
}

/** True when the key was the menu's. */
export function steerMentions({ key }) {
  if (!entries.length) return false;
  const by = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (by) {
    active = (active + by + entries.length) % entries.length;
    draw();
  } else if (key === "Enter" || key === "Tab") pick(entries[active]);
  else if (key === "Escape") closeMentions();
  else return false;
  return true;
}

// Only typing changes the entries, so that a live update cannot move one under the Enter key.
draft.addEventListener("input", () => {
  // A friend's chat has no tools, and could reach none of them.
  const query = state.open?.chat && typed();
  entries = query === undefined ? [] : find(query);
  active = 0;
  draw();
});
draft.addEventListener("blur", closeMentions);
menu.onmousedown = (event) => event.preventDefault(); // the box keeps the focus

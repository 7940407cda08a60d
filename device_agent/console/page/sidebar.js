// Devices with their presence and chats, and friends.

import { byId, h, show } from "./dom.js";
import { allChats, change, select, showArchived, state } from "./store.js";
import { dot, name, time, withCode } from "./text.js";

const LEVELS = 3;

export function matches(query, ...fields) {
  const text = fields.join(" ").normalize("NFKC").toLowerCase();
  return query
    .normalize("NFKC")
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

export const newestFirst = (a, b) => Date.parse(b.last_activity) - Date.parse(a.last_activity);

/** Pinned first, then the newest. A started chat goes under its starter, unless it is pinned itself. */
function tree(chats) {
  const ids = new Set(chats.map((chat) => chat.id));
  const sorted = chats.toSorted(
    (a, b) => b.pinned - a.pinned || a.archived - b.archived || newestFirst(a, b),
  );
  const under = Map.groupBy(sorted, (chat) => (!chat.pinned && ids.has(chat.parent) ? chat.parent : null));
  const branch = (parent, level) =>
    under.has(parent) &&
    under.get(parent).map((chat) => {
      const started = branch(chat.id, level + 1);
      const nests = started && level < LEVELS;
      return [h("li", { "data-key": chat.id }, row(chat), nests && h("ul", {}, started)), !nests && started];
    });
  return branch(null, 1);
}

function place(target, key, ...content) {
  const current = state.open?.key === key && "true";
  return h("button.place", { "aria-current": current, onclick: () => select(target) }, content);
}

function row(chat) {
  const about = [chat.role ?? chat.harness, chat.project, chat.branch].filter(Boolean).join(" · ");
  const asks = chat.status === "needs-input";
  return place(
    { chat: chat.address },
    chat.address,
    dot(chat.status),
    h("span.title", { title: chat.title }, name(chat.title)),
    time(chat.last_activity),
    h("span.about", {}, name(about)),
    h("span.mark", { "data-status": chat.status }, asks ? "needs input" : marks(chat)),
  );
}

const marks = (chat) => ["pinned", "archived"].filter((flag) => chat[flag]).join(", ");

function presence(device) {
  if (device.self && !state.status?.account) return ["unknown", "local only"];
  if (device.stale) return ["unknown", `was ${device.presence}`];
  return [device.presence, device.presence];
}

function section(device, chats) {
  const [status, words] = presence(device);
  const seen = device.last_seen && status !== "online" && !device.self && new Date(device.last_seen);
  const none = device.self ? "No chats yet. `peerhail connect` adds a harness." : "No chats known.";
  const older = device.self && state.more > 0 && `${state.more} older chats: \`peerhail chats --all\``;
  return h(
    "section",
    { "data-key": device.id, "aria-label": device.name },
    h(
      "h2",
      {},
      name(device.name),
      device.self && h("span.self", {}, "this device"),
      h(
        "span.presence",
        { "data-status": status, title: seen && `Last seen ${seen.toLocaleString()}` },
        words,
      ),
    ),
    chats.length ? h("ul", {}, tree(chats)) : h("p.hint", {}, withCode(none)),
    older && h("p.hint", {}, withCode(older)),
  );
}

export function drawSidebar() {
  const query = state.filter.trim();
  const chats = allChats().filter((chat) =>
    matches(query, chat.title, chat.project, chat.branch, chat.harness, chat.device),
  );
  const byDevice = Map.groupBy(chats, (chat) => chat.device);
  const friends = state.friends.filter((friend) => matches(query, friend.name));
  const friend = ({ name: who }) =>
    h("li", { "data-key": who }, place({ friend: who }, `friend ${who}`, h("span.at", {}, "@"), name(who)));
  show(
    byId("places"),
    state.devices
      .filter((device) => !query || byDevice.has(device.name))
      .map((device) => section(device, byDevice.get(device.name) ?? [])),
    friends.length > 0 &&
      h("section", { "aria-label": "Friends" }, h("h2", {}, "Friends"), h("ul", {}, friends.map(friend))),
    query && !chats.length && !friends.length && h("p.hint", {}, "Nothing matches."),
  );
}

const places = () => [...byId("places").querySelectorAll(".place")];

/** Opens the next or the previous entry. */
export function step(by) {
  const all = places();
  const next = all[all.findIndex((one) => one.ariaCurrent) + by];
  next?.click();
  next?.focus();
}

byId("filter").oninput = ({ target }) => change({ filter: target.value });
byId("archived").onchange = ({ target }) => showArchived(target.checked);
byId("sidebar").onkeydown = (event) => {
  const all = [byId("filter"), ...places()];
  const at = all.indexOf(event.target);
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (by && at >= 0) {
    event.preventDefault();
    all[at + by]?.focus();
  } else if (event.key === "Enter" && at === 0 && all[1] && !event.isComposing) {
    event.preventDefault();
    all[1].click();
    byId("draft").focus();
  }
};

// What the page knows, and when it asks again: only after the agent has said that something changed.

import { call, connect } from "./agent.js";

// A harness may say that a turn has begun before its transcript holds the prompt,
// and says no more when it does. So a busy chat that has changed is read a second time, this much later.
const TRANSCRIPT_LAG_MS = 2000;

export const state = {
  link: "connecting",
  loaded: false,
  pane: "chats", // which one shows, where the window is too narrow for all
  filter: "",
  showArchived: false,
  status: null,
  devices: [],
  friends: [],
  chats: [],
  more: 0,
  archivedElsewhere: [],
  approvals: [],
  proposals: [],
  tasks: [],
  activity: [],
  failures: new Map(), // of the loaders, by name
  open: null, // see `select`
};

let draw = () => {};

export function change(changes = {}) {
  Object.assign(state, changes);
  draw();
}

export const deviceOf = (chat) => state.devices.find((device) => device.name === chat.device);

export function allChats() {
  const live = new Set(state.chats.map((chat) => chat.address));
  return [...state.chats, ...state.archivedElsewhere.filter((chat) => !live.has(chat.address))];
}

/** Opens a chat, `{chat: address}`, or a friend's tasks, `{friend: name}`. */
export function select(target) {
  sessionStorage.setItem("open", JSON.stringify(target));
  const key = target.chat ?? `friend ${target.friend}`;
  if (state.open?.key !== key) {
    state.open = {
      ...target,
      key,
      view: null, // the chat as it was last listed
      listed: false,
      turns: null,
      files: [],
      messages: [],
      activity: [],
      version: null, // of the chat when it was last read
      readPast: new Set(), // the messages that had been delivered before that read
      readError: null,
      hasTraffic: false,
      secondLook: null, // its timer
      lookAgain: false,
    };
    follow();
    for (const name of ["traffic", "tasks", "activity"]) load(name);
  }
  change({ pane: "chat" });
}

export function showArchived(shown) {
  change({ showArchived: shown });
  for (const name of ["chats", "archivedElsewhere"]) load(name);
}

function follow() {
  const { open } = state;
  if (!open?.chat) return;
  const listed = allChats().find((chat) => chat.address === open.chat);
  const first = listed && !open.view;
  Object.assign(open, { view: listed ?? open.view, listed: Boolean(listed) });
  load(first ? "traffic" : "conversation");
}

const where = ({ id, device }) => ({ chat: id, device });

const LOADERS = {
  async devices() {
    const [status, { devices }] = await Promise.all([call("status"), call("devices")]);
    Object.assign(state, { status, devices });
  },
  async chats() {
    Object.assign(state, await call("recent_chats", { archived: state.showArchived }));
    follow();
  },
  async archivedElsewhere() {
    // Devices do not announce these, so this is the one list that asks them: once, when it is wanted.
    const { chats = [] } = state.showArchived ? await call("chats", { archived: true, all: true }) : {};
    state.archivedElsewhere = chats.filter((chat) => chat.archived && !deviceOf(chat)?.self);
    follow();
  },
  async friends() {
    Object.assign(state, await call("friends"));
  },
  async requests() {
    const [{ approvals }, { proposals }] = await Promise.all([call("approvals"), call("orchestra")]);
    // Connecting a harness has no signal of its own, and a request's form offers the connected ones.
    if (approvals.length || proposals.length) state.status = await call("status");
    Object.assign(state, { approvals, proposals });
  },
  async tasks() {
    if (state.open?.friend) Object.assign(state, await call("tasks"));
  },
  async activity() {
    if (!state.open?.view) Object.assign(state, await call("activity"));
  },
  async traffic() {
    const { open } = state;
    if (!open?.view || !open.listed) return;
    Object.assign(open, await call("traffic", where(open.view)));
    open.hasTraffic = true;
    load("conversation");
  },
  async conversation() {
    // A read may cross to another device and leave a row there, so an unseen or unchanged chat gets none.
    const { open } = state;
    if (!open?.hasTraffic || !open.listed || open.view.archived || document.hidden) return;
    const { status, last_activity, turns_ended } = open.view;
    const delivered = open.messages.filter((one) => one.incoming && one.state === "delivered");
    const version = JSON.stringify([status, last_activity, turns_ended, delivered.at(-1)?.id]);
    if (version === open.version && !open.lookAgain) return;
    clearTimeout(open.secondLook);
    if (version !== open.version && status === "busy") {
      open.secondLook = setTimeout(readAgain, TRANSCRIPT_LAG_MS, open);
    }
    Object.assign(open, { version, lookAgain: false });
    try {
      const read = await call("conversation", where(open.view));
      Object.assign(open, read, { readPast: new Set(delivered.map((one) => one.id)), readError: null });
    } catch (error) {
      open.readError = error.message;
    }
  },
};

const TOPICS = {
  devices: ["devices"],
  chats: ["chats"],
  friends: ["friends"],
  requests: ["requests", "tasks"],
  mail: ["traffic", "tasks"],
  activity: ["traffic", "activity"],
};

const running = new Map();
let frame = 0;

/** One draw for answers that come together. A hidden tab gets no frames, but its title counts what waits. */
function drawSoon() {
  cancelAnimationFrame(frame);
  if (document.hidden) draw();
  else frame = requestAnimationFrame(draw);
}

/** One of each runs at a time. However often it is asked for meanwhile, it runs once more. */
async function load(name) {
  // A slow read of one chat must not hold up the next one that is opened.
  const lane = name === "conversation" ? state.open : name;
  if (running.has(lane)) return running.set(lane, true);
  do {
    running.set(lane, false);
    try {
      if (state.link === "up") await LOADERS[name]();
      state.failures.delete(name);
    } catch (error) {
      state.failures.set(name, error.message);
    }
    drawSoon();
  } while (running.get(lane));
  running.delete(lane);
}

function refresh(topics) {
  return Promise.all([...new Set(topics.flatMap((topic) => TOPICS[topic]))].map(load));
}

export function readAgain(open) {
  open.lookAgain = true;
  load("conversation");
}

async function onLink(link) {
  change({ link });
  if (link !== "up") return;
  await refresh(Object.keys(TOPICS));
  const last = JSON.parse(sessionStorage.getItem("open"));
  if (!state.open && last && (last.friend || state.chats.some((chat) => chat.address === last.chat))) {
    select(last);
  }
  change({ loaded: true });
}

export const reconnect = () => connect(onLink, refresh);

export function start(onChange) {
  draw = onChange;
  addEventListener("hashchange", reconnect);
  document.addEventListener("visibilitychange", () => load("conversation"));
  reconnect();
}

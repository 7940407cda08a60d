// The box that messages the open chat, or sends a friend a task. Each has a draft of its own.

import { call } from "./agent.js";
import { byId, show } from "./dom.js";
import { closeMentions, steerMentions } from "./mentions.js";
import { change, state } from "./store.js";
import { withCode } from "./text.js";
import { scrollToEnd } from "./thread.js";

const form = byId("composer");
const draft = byId("draft");

const errors = new Map();
let shownFor = null;

// In the tab's storage, so that a reload loses nothing.
const saved = (key) => sessionStorage.getItem(`draft ${key}`) ?? "";

function save(key, text) {
  sessionStorage.setItem(`draft ${key}`, text);
  if (key === shownFor && draft.value !== text) draft.value = text;
}

function obstacle({ view, listed, friend }) {
  if (friend) return null;
  if (!listed) return "This chat can no longer be reached.";
  return view.can.includes("message") ? null : "This chat can be read, but its harness takes no messages.";
}

function hint({ view, friend }) {
  const late = !friend && view.status === "busy" && !view.can.includes("mid-turn");
  const keys = `\`Enter\` sends · \`Shift Enter\` new line${friend ? "" : " · `@` mentions"}`;
  return late ? `It takes the message when its turn ends · ${keys}` : keys;
}

export function drawComposer() {
  const { open } = state;
  form.hidden = !(open?.friend || (open?.view && !open.view.archived));
  if (form.hidden) return;
  if (shownFor !== open.key) {
    shownFor = open.key;
    draft.value = saved(open.key);
    closeMentions();
  }
  draft.placeholder = open.friend ? `A task for ${open.friend}` : `Message ${open.view.title}`;
  byId("send").disabled = Boolean(obstacle(open)) || state.link !== "up";
  show(byId("send-hint"), withCode(obstacle(open) ?? hint(open)));
  show(byId("send-error"), withCode(errors.get(open.key) ?? ""));
  byId("send-error").hidden = !errors.has(open.key);
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const { key, chat, friend } = state.open;
  const text = draft.value;
  if (!text.trim()) return;
  save(key, "");
  errors.delete(key);
  change();
  scrollToEnd();
  try {
    await (friend ? call("send_task", { friend, text }) : call("send", { address: chat, text }));
  } catch (error) {
    save(key, [text, saved(key)].filter(Boolean).join("\n"));
    errors.set(key, error.message);
    change();
  }
};

draft.addEventListener("input", () => save(shownFor, draft.value));
draft.onkeydown = (event) => {
  if (event.isComposing) return;
  if (steerMentions(event)) {
    event.preventDefault();
  } else if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    byId("send").click();
  }
};

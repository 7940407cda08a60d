// Other people's text, and the few small things that every part of the page shows alike.

import { h } from "./dom.js";

// What a model would read but a person would not see, or would see in another order. Joiners and the two
// presentation selectors stay, since emoji and several scripts need them.
const UNSEEN = /((?![\n\t\u200c\u200d\ufe0e\ufe0f])[\p{Cc}\p{Default_Ignorable_Code_Point}\u2028\u2029])/u;

const codePoint = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

const alternate = (pieces, even, odd) => pieces.map((piece, at) => (at % 2 ? odd : even)(piece));

/** Every character of `text`, with the invisible ones spelled out. */
export function exact(text) {
  const spelled = (unseen) => h("span.unseen", { title: "An invisible character" }, codePoint(unseen));
  return alternate(text.replaceAll("\r\n", "\n").split(UNSEEN), String, spelled);
}

/** A title or a name, which cannot reorder the words around it. */
export const name = (text) => h("bdi", {}, exact(text));

/** Marks `code` between backticks, as the agent's own messages have it. */
export const withCode = (text, rest = exact) =>
  alternate(text.split(/`([^`\n]+)`/), rest, (code) => h("code", {}, exact(code)));

const withBold = (text) =>
  alternate(text.split(/\*\*([^*\n]+)\*\*/), exact, (bold) => h("strong", {}, exact(bold)));

/** A model's reply, with its code and bold set off. Links and images stay text. */
export const prose = (text) =>
  alternate(
    text.split(/\n{0,2}^```[^`\n]*\n([^]*?)\n```$\n{0,2}/m),
    (words) => withCode(words, withBold),
    (code) => h("pre", {}, exact(code)),
  );

const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });
const IN_FULL = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });

/** The time of day, or the date once that is past. Unlike "2 minutes ago", it needs no timer. */
export function time(moment) {
  const at = new Date(moment);
  const today = at.toDateString() === new Date().toDateString();
  return h("time", { datetime: moment, title: IN_FULL.format(at) }, (today ? CLOCK : DAY).format(at));
}

const STATES = {
  queued: "On this device's disk",
  relayed: "The broker has stored it",
  received: "On the target device, waiting for the chat to take it",
  held: "Waiting for a person on the target device",
  delivered: "In the chat's context",
  refused: "Not delivered",
  expired: "Not delivered in time",
  unconfirmed: "Nothing shows whether it arrived",
};

/** How far a message or a task has come. */
export const progress = ({ state, overdue }) =>
  h("span.state", { "data-state": state, title: STATES[state] }, state, overdue && ", overdue");

export const dot = (status) => h("span.dot", { "data-status": status, role: "img", "aria-label": status });

export const problem = (text) => text && h("p.error", { role: "alert" }, withCode(text));

export const empty = (title, advice) =>
  h("div.empty", { "data-key": "empty" }, h("h2", {}, title), h("p", {}, withCode(advice)));

// Beside the open chat: what it sent, what it did and had done to it, and the files that it touched.

import { byId, h, show } from "./dom.js";
import { state } from "./store.js";
import { exact, name, progress, time, withCode } from "./text.js";

function section(title, rows, none) {
  const content = rows.length ? h("ul.rows", {}, rows) : none && h("p.hint", {}, none);
  return content && h("section", { "data-key": title, "aria-label": title }, h("h2", {}, title), content);
}

function sent(message) {
  return h(
    "li",
    { "data-key": message.id },
    h("span", {}, "To ", name(message.to)),
    progress(message),
    h("p.excerpt", { title: message.text }, exact(message.text)),
    message.reason && h("p", {}, withCode(message.reason)),
  );
}

/** Newest first. A run of the same act, such as another device's reads, is one row with a count. */
function runs(rows) {
  const found = [];
  const same = (a, b) => ["name", "actor", "target", "refusal"].every((key) => a[key] === b[key]);
  for (const row of rows.toReversed()) {
    if (found.length && same(found.at(-1), row)) found.at(-1).times += 1;
    else found.push({ ...row, times: 1 });
  }
  return found;
}

function act({ at, name: what, actor, chat, target, target_chat, refusal, detail, times }) {
  const party = (id, words) => (id && id === state.open?.view?.id ? "this chat" : name(words));
  return h(
    "li",
    { "data-key": `${at} ${what}` },
    h("span", {}, what, times > 1 && h("span.hint", {}, ` ×${times}`)),
    time(at),
    h(
      "p",
      {},
      !chat && actor === "person" ? "you" : party(chat, actor),
      target && [" → ", party(target_chat, target)],
    ),
    refusal && h("p.refusal", {}, "Refused: ", withCode(detail ?? refusal)),
  );
}

export function drawRecords() {
  const chat = state.open?.view && state.open;
  const outgoing = chat ? chat.messages.filter((one) => !one.incoming).reverse() : [];
  show(
    byId("records"),
    section("Sent by this chat", outgoing.map(sent)),
    section(
      chat ? "Activity" : "Activity on this device",
      runs((chat || state).activity).map(act),
      "None yet.",
    ),
    section(
      "Files touched",
      (chat?.files ?? []).map((file) => h("li.file", {}, name(file))),
    ),
  );
}

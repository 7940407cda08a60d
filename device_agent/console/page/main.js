// Puts the page together, and says what is wrong with its links.

import { drawComposer } from "./composer.js";
import { byId, h, show } from "./dom.js";
import { drawHeading } from "./heading.js";
import "./keys.js";
import { drawRecords } from "./records.js";
import { drawRequests, waitingCount } from "./requests.js";
import { drawSidebar } from "./sidebar.js";
import { change, reconnect, start, state } from "./store.js";
import { withCode } from "./text.js";
import { drawThread } from "./thread.js";

const PANES = { chats: "Chats", chat: "Conversation", waiting: "Waiting" };

function trouble() {
  const { link, status, failures } = state;
  if (link === "locked") return "This page needs its key. Open it with `peerhail console`.";
  if (link === "gone") {
    return "The agent has stopped, so this page is out of date. Run `peerhail up`, then `peerhail console`.";
  }
  if (status?.account && status.link !== "online") {
    return `The broker cannot be reached. Chats on this device still work. ${status.link_error ?? ""}`;
  }
  return status?.config_error ?? status?.link_error ?? [...failures.values()][0];
}

function drawFrame() {
  const waiting = waitingCount();
  const words = trouble();
  const pane = ([key, label]) =>
    h(
      "button.quiet",
      { "data-key": key, "aria-pressed": String(state.pane === key), onclick: () => change({ pane: key }) },
      label,
      key === "waiting" && waiting > 0 && h("span.count", {}, String(waiting)),
    );
  document.title = waiting && state.link === "up" ? `(${waiting}) peerhail` : "peerhail";
  Object.assign(document.body.dataset, { link: state.link, pane: state.pane });
  byId("app").hidden = byId("panes").hidden = !state.loaded;
  show(byId("panes"), Object.entries(PANES).map(pane));
  show(
    byId("banner"),
    words && h("p", {}, withCode(words)),
    state.link === "gone" && h("button", { onclick: reconnect }, "Try again"),
  );
}

start(() => {
  for (const draw of [
    drawFrame,
    drawSidebar,
    drawHeading,
    drawComposer,
    drawThread,
    drawRequests,
    drawRecords,
  ]) {
    draw();
  }
});

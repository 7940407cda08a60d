// Signing in, asking the broker again and again while the page is in view, and saying when that fails.

import { prose, update } from "./dom.js";
import * as views from "./views.js";
import { duration } from "./words.js";

// The operator's status reads a page of accounts.
const ACCOUNT_EVERY_MS = 2000;
const OPERATOR_EVERY_MS = 5000;
// With no answer for this long, what is shown counts as stale, even though no request has failed yet.
const STALE_MS = 10_000;
const PATIENCE_MS = 20_000;
const KEY = "peerhail-status";

const $ = (id) => document.getElementById(id);

// Who is signed in, and what the broker last told them. An answer for an earlier watch is dropped.
let watch = null;

function signIn({ token, account }) {
  signOut();
  // The tab's own storage: it outlasts a reload, and ends with the tab.
  sessionStorage.setItem(KEY, JSON.stringify({ token, account }));
  // `trail` holds where each page up to the wanted one starts.
  watch = { token, account, trail: [], status: null, heardAt: 0, trouble: null, asking: false, timer: null };
  $("sign-in").reset();
  drawFrame();
  refresh(watch);
}

function signOut(reason = "") {
  clearTimeout(watch?.timer);
  watch = null;
  sessionStorage.removeItem(KEY);
  $("filter").value = "";
  $("summary").replaceChildren();
  $("accounts").replaceChildren();
  drawFrame();
  notify(reason);
}

function refuse(account) {
  signOut(account
    ? "This token does not open that account. It may have been replaced or revoked: run `peerhail admin-token` for a new one."
    : "This is not the operator's token. With an admin token, give the account id too; `peerhail status` shows it.");
  $("account").value = account;
}

function pathOf({ account, trail }) {
  if (account) return `/v1/accounts/${encodeURIComponent(account)}/status`;
  return `/v1/status?${new URLSearchParams({ after: trail.at(-1) ?? "", find: $("filter").value.trim() })}`;
}

function turnTo(trail) {
  watch.trail = trail;
  $("previous").disabled = $("next").disabled = true;
  refresh(watch);
}

async function refresh(mine) {
  clearTimeout(mine.timer);
  if (mine.asking) return;
  mine.asking = true;
  const path = pathOf(mine);
  let answer;
  try {
    const headers = { Authorization: `Bearer ${mine.token}` };
    answer = await fetch(path, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
    if (answer.ok) Object.assign(mine, { status: await answer.json(), heardAt: Date.now(), trouble: null });
    else mine.trouble = await troubleIn(answer);
  } catch {
    mine.trouble = "The broker cannot be reached.";
  }
  mine.asking = false;
  if (watch !== mine) return;
  if (answer?.status === 401) return refuse(mine.account);
  if (answer?.status === 404) return signOut("This broker has no such account.");
  if (path !== pathOf(mine)) return refresh(mine);
  const every = mine.account ? ACCOUNT_EVERY_MS : OPERATOR_EVERY_MS;
  mine.timer = setTimeout(() => document.hidden || refresh(mine), every);
  drawStatus();
  drawFrame();
}

// A proxy in front answers in words of its own.
async function troubleIn(answer) {
  const failure = await answer.json().catch(() => null);
  return failure?.error?.message ?? `The broker is unavailable (HTTP ${answer.status}).`;
}

function drawStatus() {
  const { status, trail } = watch;
  if (!status) return;
  const paged = Boolean(trail.length || status.next);
  const partial = paged || Boolean($("filter").value.trim());
  update($("summary"), views.summary(status, partial));
  update($("accounts"), views.accounts(status, partial));
  $("pages").hidden = !paged;
  $("previous").disabled = !trail.length;
  $("next").disabled = !status.next;
}

function drawFrame() {
  $("sign-in").hidden = Boolean(watch);
  $("sign-out").hidden = $("freshness").hidden = !watch;
  $("view").hidden = !watch?.status;
  if (!watch) return;
  $("filter").hidden = Boolean(watch.account);
  const age = Date.now() - watch.heardAt;
  const stale = Boolean(watch.status && (watch.trouble || age > STALE_MS));
  const [tone, text] = stale ? ["warn", `Stale for ${duration(age / 1000)}`]
    : watch.status ? ["good", "Live"] : ["idle", "Connecting"];
  $("freshness").className = `state ${tone}`;
  $("freshness").textContent = text;
  $("view").classList.toggle("stale", stale);
  const cause = watch.trouble ?? "The broker has not answered yet.";
  if (stale) notify(`${cause} This is how things stood at ${new Date(watch.heardAt).toLocaleString()}.`);
  else notify(watch.trouble ? `${cause} Trying again.` : "");
}

function notify(text) {
  $("notice").hidden = !text;
  update($("notice"), prose(text));
}

// The link from `peerhail admin-token` holds the token after its #, which browsers send to no server.
function fromLink(link) {
  const fields = new URLSearchParams(link.split("#")[1]);
  return fields.has("token") ? { token: fields.get("token"), account: fields.get("account") ?? "" } : null;
}

function enter(given) {
  // No header can carry other characters, so no token has them.
  if (/^[ -~]+$/.test(given.token)) signIn(given);
  else refuse(given.account);
}

function followLink() {
  const given = fromLink(location.href);
  if (!given) return false;
  history.replaceState(null, "", location.pathname);
  enter(given);
  return true;
}

const pasted = (id) => $(id).value.replace(/^[\s"'`‘’“”]+|[\s"'`‘’“”]+$/g, "");

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = pasted("token");
  enter(fromLink(token) ?? { token, account: pasted("account").toLowerCase() });
});
$("sign-out").addEventListener("click", () => signOut());
$("filter").addEventListener("input", () => turnTo([]));
$("previous").addEventListener("click", () => turnTo(watch.trail.slice(0, -1)));
$("next").addEventListener("click", () => turnTo([...watch.trail, watch.status.next]));
addEventListener("hashchange", followLink);
document.addEventListener("visibilitychange", () => {
  drawFrame();
  if (watch && !document.hidden) refresh(watch);
});
setInterval(drawFrame, 1000);

if (!followLink()) {
  const kept = sessionStorage.getItem(KEY);
  if (kept) signIn(JSON.parse(kept));
  else drawFrame();
}

// From the status endpoints' answers to elements. Ages are by the broker's clock, which may not be ours.

import { h, prose } from "./dom.js";
import { count, duration, number, size } from "./words.js";

const DAY_MS = 86400e3;
const USAGE_DAYS = 30;

const MODES = { private: "Private", single: "One server", sentinel: "Sentinel", cluster: "Cluster" };
const TONES = { online: "good", reconnecting: "warn", offline: "idle" };

const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);
const soft = (...text) => h("span", { class: "soft" }, ...text);
const state = (tone, text) => h("span", { class: `state ${tone}` }, text);

function moment(at, now, phrase) {
  const age = duration((Date.parse(now) - Date.parse(at)) / 1000);
  return h("time", { datetime: at, title: new Date(at).toLocaleString() }, phrase.replace("%", age));
}

function tile(name, value, detail, ...more) {
  return h("section", { class: "card tile", "aria-label": name },
    h("h2", {}, name), h("p", { class: "figure" }, value), h("p", { class: "soft" }, detail), ...more);
}

function card(name, heading, columns, rows) {
  const head = h("tr", {}, columns.map((column) => h("th", { scope: "col" }, column)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, at) => h("td", { "data-column": columns[at] }, cell))));
  return h("section", { class: "card", "aria-label": name }, h("h2", { class: "heading" }, heading),
    h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

function usageChart(accounts, now) {
  const byDay = new Map();
  for (let back = USAGE_DAYS - 1; back >= 0; back--) {
    byDay.set(new Date(Date.parse(now) - back * DAY_MS).toISOString().slice(0, 10), 0);
  }
  for (const { day, envelopes } of accounts.flatMap((account) => account.usage.days)) {
    if (byDay.has(day)) byDay.set(day, byDay.get(day) + envelopes);
  }
  const most = Math.max(1, ...byDay.values());
  const bars = [...byDay].map(([day, envelopes]) => {
    const bar = h("i", { title: `${day}: ${count(envelopes, "envelope")}`, class: envelopes ? "used" : "" });
    bar.style.height = `${(100 * envelopes) / most}%`;
    return bar;
  });
  return h("div", { class: "chart", role: "img", "aria-label": "Envelopes by day" }, bars);
}

function totals(accounts, now) {
  const devices = accounts.flatMap((account) => account.devices);
  const usages = accounts.map((account) => account.usage);
  const having = (presence) => devices.filter((device) => device.presence === presence).length;
  const away = ["reconnecting", "offline"].filter(having).map((each) => `${number(having(each))} ${each}`);
  const queued = sum(devices, "queued");
  const oldest = devices.reduce((age, device) => Math.max(age, device.oldest_queued_s ?? 0), 0);
  return h("div", { class: "tiles" },
    tile("Devices online", [number(having("online")), soft(` of ${number(devices.length)}`)],
      away.join(", ") || "None is away"),
    tile("Waiting", count(queued, "envelope"),
      queued ? `${size(sum(devices, "queued_bytes"))}, oldest ${duration(oldest)}` : "Every mailbox is empty"),
    tile(`Last ${USAGE_DAYS} days`, count(sum(usages, "envelopes"), "envelope"),
      size(sum(usages, "bytes")), usageChart(accounts, now)));
}

function health(name, { healthy, problems }, detail) {
  return tile(name, healthy ? state("good", "Healthy") : state("bad", "Needs attention"), detail,
    h("ul", { class: "problems" }, problems.map((problem) => h("li", {}, prose(problem)))));
}

function machinery({ time, replicas, redis, worker }) {
  const versions = [...new Set(redis.servers.map((server) => server.version ?? "unknown"))].join(", ");
  const limit = redis.servers.every((server) => server.max_memory) && sum(redis.servers, "max_memory");
  const memory = `${size(sum(redis.servers, "used_memory"))} ${limit ? `of ${size(limit)}` : "used"}`;
  const latest = Object.values(worker.last_done).filter(Boolean).sort().at(-1);
  return [
    h("div", { class: "tiles" },
      health("Redis", redis, `${MODES[redis.mode]} · version ${versions} · ${memory}`),
      health("Worker", worker, [
        `${worker.workers} running · ${count(worker.queued_jobs, "job")} waiting · ${worker.failed_jobs} failed · `,
        latest ? moment(latest, time, "last done % ago") : "none done yet",
      ])),
    card("Replicas", "Replicas", ["Host", "Running", "Version", "Connections", "Counted"],
      replicas.map((replica) => [
        [h("b", {}, replica.host), h("code", {}, replica.id.slice(0, 8))],
        moment(replica.started_at, time, "for %"),
        replica.version,
        number(replica.connections),
        moment(replica.reported_at, time, "% ago"),
      ])),
  ];
}

function deviceRow(device, now) {
  return [
    [h("b", {}, h("bdi", {}, device.name)), h("code", { title: device.id }, device.id.slice(0, 8))],
    [state(TONES[device.presence], device.presence), " ",
      soft(device.since ? moment(device.since, now, "for %") : "never connected")],
    device.version ?? soft("–"),
    device.queued ? [number(device.queued), soft(` · ${size(device.queued_bytes)}`)] : soft("0"),
    device.oldest_queued_s === null ? soft("–") : duration(device.oldest_queued_s),
  ];
}

function accountCard({ account, time, devices, usage }, withUsage) {
  const used = soft(`${count(usage.envelopes, "envelope")}, ${size(usage.bytes)} in ${USAGE_DAYS} days`);
  return card(`Account ${account}`, ["Account", h("code", {}, account), withUsage ? used : null],
    ["Device", "Presence", "Version", "Waiting", "Oldest"], devices.map((device) => deviceRow(device, time)));
}

// `partial`: the broker may have accounts beyond these.
export function summary(status, partial) {
  return [
    ...(partial ? [h("p", { class: "soft" }, "These totals cover only the accounts shown below.")] : []),
    totals(status.accounts ?? [status], status.time),
    ...(status.accounts ? machinery(status) : []),
  ];
}

export function accounts(status, partial) {
  const shown = status.accounts ?? [status];
  const note = shown.length || partial
    ? `${count(shown.length, "account")} shown`
    : prose("No accounts yet. `peerhail-broker signup` prints a code that creates one");
  const version = `Broker ${status.broker_version}`;
  return [
    ...shown.map((account) => accountCard(account, Boolean(status.accounts))),
    h("footer", {}, status.accounts ? [note, ` · ${version}`].flat() : version),
  ];
}

// The one connection to the agent: calls and their answers, and news of what has changed.

const KEY = /^#(peerhail-console-\w+)$/;
const LOST = "The agent stopped before it answered, so it may or may not have acted.";

const open = new Map();
let socket = null;
let calls = 0;

/** Takes the key out of the address bar. It is kept for this tab alone, so that a reload works. */
function key() {
  const given = KEY.exec(location.hash)?.[1];
  if (given) sessionStorage.setItem("key", given);
  if (location.hash) history.replaceState(null, "", "/");
  return sessionStorage.getItem("key");
}

/** `onLink` hears "up", "gone" when the agent does not answer, or "locked" when it wants another key. */
export function connect(onLink, onChange) {
  const offered = key();
  if (socket?.readyState === WebSocket.OPEN) return;
  if (!offered) return onLink("locked");
  socket?.close();
  const own = (socket = new WebSocket(`ws://${location.host}/socket`, ["peerhail", offered]));
  let wasUp = false;
  own.onopen = () => {
    wasUp = true;
    onLink("up");
  };
  own.onmessage = ({ data }) => {
    const { key: lasting, changed, id, result, error } = JSON.parse(data);
    if (lasting) return sessionStorage.setItem("key", lasting); // the offered one may have been for one use
    if (changed) return onChange(changed);
    const { resolve, reject } = open.get(id);
    open.delete(id);
    if (error) reject(new Error(error.message));
    else resolve(result);
  };
  own.onclose = async () => {
    if (own !== socket) return;
    for (const { reject } of open.values()) reject(new Error(LOST));
    open.clear();
    // A browser does not say why a handshake failed. If the page is still served, it was the key.
    const served =
      !wasUp &&
      (await fetch("/").then(
        ({ ok }) => ok,
        () => false,
      ));
    if (own === socket) onLink(served ? "locked" : "gone");
  };
}

export function call(method, params = {}) {
  return new Promise((resolve, reject) => {
    if (socket?.readyState !== WebSocket.OPEN) throw new Error("The agent is not running. Nothing was done.");
    open.set(++calls, { resolve, reject });
    // Half a surrogate pair is not UTF-8, and the agent would end the connection over it.
    const whole = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
    socket.send(JSON.stringify({ id: calls, method, params }, whole));
  });
}

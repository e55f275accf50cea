// The fleet's changes, from one stream for all of a browser's tabs: it has only six connections to a server.
// The tab that was opened or shown last has the stream, and passes each event on to the others.

import { address } from "./api.js";

const EVENTS = ["overview", "stacks", "fleet", "outage", "heartbeat"];
/** The dispatcher sends something every two seconds, or every four while it waits for Redis. */
const SILENCE_MS = 7000;
const RETRY_MS = 2000;

/**
 * @param {(name: string, data: any) => void} handle Is also given `broken` when no dispatcher answers, with
 * whether one has refused the stream.
 */
export function followChanges(handle) {
  const tabs = new BroadcastChannel(`tfleet ${location.pathname}`);
  /** @type {EventSource | undefined} */
  let source;
  /** Orders the tabs' claims to the stream. */
  let claimed = 0;
  let timer = 0;

  /** @param {string} name @param {unknown} data */
  const share = (name, data) => {
    tabs.postMessage({ name, data });
    handle(name, data);
  };
  /** @param {number} ms @param {() => void} action */
  const after = (ms, action) => {
    clearTimeout(timer);
    timer = setTimeout(action, ms);
  };
  const close = () => {
    source?.close();
    source = undefined;
  };
  const expectMore = () =>
    after(SILENCE_MS + (source ? 0 : RETRY_MS), () => {
      handle("broken", false);
      open();
    });
  const open = () => {
    close();
    claimed = Date.now() + Math.random();
    tabs.postMessage({ name: "claim", data: claimed });
    const opened = new EventSource(address("changes"));
    source = opened;
    for (const name of EVENTS) {
      opened.addEventListener(name, (event) => {
        expectMore();
        share(name, JSON.parse(event.data));
      });
    }
    opened.onerror = () => {
      share("broken", opened.readyState === EventSource.CLOSED);
      opened.close();
      after(RETRY_MS, open);
    };
    expectMore();
  };

  tabs.onmessage = ({ data: { name, data } }) => {
    if (name === "gone") return after(Math.random() * 200, open);
    if (name !== "claim") handle(name, data);
    else if (data > claimed) close();
    if (!source) expectMore();
  };
  // A browser may freeze a hidden tab, so the one that is looked at takes over.
  document.addEventListener("visibilitychange", () => document.hidden || source || open());
  addEventListener("pagehide", () => {
    if (source) tabs.postMessage({ name: "gone" });
    close();
  });
  open();
}

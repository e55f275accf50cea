// Identifies the user, subscribes to the fleet's changes, and shows the page that the URL names.

import { get, Problem, post } from "./lib/api.js";
import { byId, h, replace } from "./lib/dom.js";
import { fleet } from "./lib/fleet.js";
import { refreshTimes } from "./lib/format.js";
import { listenToKeys } from "./lib/keys.js";
import { Page } from "./lib/page.js";
import { offerThemes } from "./lib/theme.js";
import { historyPage } from "./pages/history.js";
import { overviewPage } from "./pages/overview.js";
import { planPage } from "./pages/plan.js";
import { rolloutsPage } from "./pages/rollouts.js";
import { runPage } from "./pages/run.js";
import { signInPage } from "./pages/sign-in.js";
import { stackPage } from "./pages/stack.js";
import { stacksPage } from "./pages/stacks.js";
import { workersPage } from "./pages/workers.js";
import { empty } from "./parts/basics.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const RETRY_MS = 3000;

/** @type {Page | undefined} */
let current;

/** @param {Page} page @returns {Child} */
function contentOf(page) {
  const [section = "", first, ...rest] = page.path;
  if (section === "") return overviewPage(page);
  if (section === "stacks" && !first) return stacksPage(page);
  if (section === "stacks" && first && rest.length > 0) {
    return stackPage(page, { account: first, stack: rest.join("/") });
  }
  if (section === "plans" && first) return planPage(page, first);
  if (section === "runs" && first) return runPage(page, first);
  if (section === "rollouts") return rolloutsPage(page);
  if (section === "workers") return workersPage(page);
  if (section === "history") return historyPage(page);
  return empty("There is no such page.");
}

function show() {
  current?.leave();
  const page = new Page(location.hash);
  current = page;
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${page.path[0] ?? ""}` ? "page" : null;
  }
  replace(main, contentOf(page));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @param {Me} me */
function showUser(me) {
  const signOut = () => post("auth/logout", {}).then(() => location.reload());
  replace(
    byId("me"),
    h("span", { title: `tfleet ${me.version}` }, me.name),
    me.via !== "proxy" && h("button", { class: "quiet", onclick: signOut }, "Sign out"),
  );
}

function showLink() {
  const link = byId("link");
  const text = fleet.isLive ? "Live" : "Reconnecting";
  if (link.textContent !== text) link.textContent = text;
  document.body.classList.toggle("stale", !fleet.isLive);
}

/** Signs in with the token of the link that `tfleet dashboard` prints, and takes it out of the address. */
async function followSignInLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname);
  await post("auth/token", { token });
}

async function start() {
  try {
    await followSignInLink();
    fleet.me = await get("me");
  } catch (error) {
    if (error instanceof Problem && error.status === 401) return replace(main, signInPage(error));
    replace(main, empty(/** @type {Error} */ (error).message));
    return void setTimeout(start, RETRY_MS);
  }
  showUser(fleet.me);
  replace(main, empty("Loading…"));
  fleet.addEventListener("change", showLink);
  await fleet.follow();
  addEventListener("hashchange", show);
  show();
}

// A link that is pasted into an open tab loads nothing by itself.
addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());
offerThemes(byId("theme"));
listenToKeys();
setInterval(refreshTimes, 1000);
start();

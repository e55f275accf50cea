// Identifies the user, subscribes to the fleet's changes, and shows the page that the URL names.

import { get, Problem, post } from "./lib/api.js";
import { byId, h, replace } from "./lib/dom.js";
import { fleet } from "./lib/fleet.js";
import { refreshTimes } from "./lib/format.js";
import { listenToKeys } from "./lib/keys.js";
import { Page } from "./lib/page.js";
import { forgetPermissions } from "./lib/permissions.js";
import { rememberScrolling, restoreScrolling } from "./lib/scroll.js";
import { offerThemes } from "./lib/theme.js";
import { changePage } from "./pages/change.js";
import { changesPage } from "./pages/changes.js";
import { historyPage } from "./pages/history.js";
import { noRolePage } from "./pages/no-role.js";
import { overviewPage } from "./pages/overview.js";
import { planPage } from "./pages/plan.js";
import { resourcePage } from "./pages/resource.js";
import { runPage } from "./pages/run.js";
import { signInPage } from "./pages/sign-in.js";
import { stackPage } from "./pages/stack.js";
import { stacksPage } from "./pages/stacks.js";
import { workersPage } from "./pages/workers.js";
import { empty, notFound } from "./parts/basics.js";
import { showAlarms } from "./parts/outages.js";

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
  if (section === "resources" && first && rest.length > 0) return resourcePage(page, first, rest.join("/"));
  if (section === "changes" && first) return changePage(page, first);
  if (section === "plans" && first) return planPage(page, first);
  if (section === "runs" && first) return runPage(page, first);
  if (section === "changes" || section === "rollouts") return changesPage(page);
  if (section === "workers") return workersPage(page);
  if (section === "history") return historyPage(page);
  return notFound("No such page", "Check the address.");
}

function show() {
  current?.leave();
  // What a dialog asks about is no longer on the screen.
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  forgetPermissions();
  const page = new Page(location.hash);
  current = page;
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${page.path[0] ?? ""}` ? "page" : null;
  }
  replace(main, contentOf(page));
  main.focus({ preventScroll: true });
  restoreScrolling();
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
  const text = fleet.lost ? "Reconnecting" : "Live";
  if (link.textContent !== text) link.textContent = text;
  document.body.classList.toggle("stale", Boolean(fleet.lost));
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
  if (fleet.me.grants.length === 0) return replace(main, noRolePage(fleet.me));
  replace(main, empty("Loading…"));
  showAlarms(byId("alarms"));
  fleet.addEventListener("change", showLink);
  await fleet.follow();
  addEventListener("hashchange", show);
  show();
}

// A link that is pasted into an open tab loads nothing by itself.
addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());
offerThemes(byId("theme"));
listenToKeys();
rememberScrolling();
setInterval(refreshTimes, 1000);
start();

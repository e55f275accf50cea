// Back and Forward return to where the page was scrolled. A page fills in after it is shown, so the browser's own
// attempt comes too early.

const PATIENCE_MS = 3000;
const SAVE_MS = 100;

let restoring = new AbortController();
let saving = 0;

export function rememberScrolling() {
  history.scrollRestoration = "manual";
  const save = () => {
    clearTimeout(saving);
    if (restoring.signal.aborted) history.replaceState({ scrollY }, "");
  };
  // Browsers limit how often the history may be changed.
  addEventListener("scroll", () => {
    clearTimeout(saving);
    saving = setTimeout(save, SAVE_MS);
  });
  addEventListener("click", save, { capture: true });
  for (const input of ["wheel", "touchstart", "keydown"]) {
    addEventListener(input, () => restoring.abort(), { passive: true });
  }
}

export function restoreScrolling() {
  clearTimeout(saving);
  restoring.abort();
  const own = new AbortController();
  restoring = own;
  const [top, deadline] = [history.state?.scrollY ?? 0, performance.now() + PATIENCE_MS];
  const attempt = () => {
    if (own.signal.aborted) return;
    scrollTo(0, top);
    if (Math.abs(scrollY - top) > 1 && performance.now() < deadline) requestAnimationFrame(attempt);
    else own.abort();
  };
  attempt();
}

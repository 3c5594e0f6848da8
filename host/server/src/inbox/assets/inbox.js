// Live updates, local times, drafts and keys. Every page works without this script.

const POLL_MS = 2000;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function roughly(milliseconds) {
  const seconds = Math.floor(Math.max(0, milliseconds) / 1000);
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86400)}d`;
}

const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function showTimes() {
  for (const time of all("time")) {
    const moment = new Date(time.dateTime);
    let text = localTime.format(moment);
    if ("since" in time.dataset) text = roughly(Date.now() - moment);
    if ("until" in time.dataset) text = roughly(moment - Date.now());
    if (time.textContent !== text) time.textContent = text;
    time.title = time.dateTime;
  }
}

async function fetchText(url) {
  const response = await fetch(url);
  if (response.status === 401) throw new Error("You are logged out. Load the page again to log in.");
  if (!response.ok) throw new TypeError(response.statusText);
  return response.text();
}

async function fetchPage(url) {
  return new DOMParser().parseFromString(await fetchText(url), "text/html");
}

/** Replaces a part of the page. The keyboard stays on the same link, or goes to the row that takes its place. */
function swap(old, fresh) {
  const focused = old.contains(document.activeElement) ? document.activeElement : undefined;
  const place = all("a.row", old).indexOf(focused);
  const opened = all("details", old).map((it) => it.open);
  old.replaceWith(fresh);
  const details = all("details", fresh);
  if (details.length === opened.length) details.forEach((it, at) => (it.open = opened[at]));
  const link = focused?.getAttribute("href");
  const rows = all("a.row", fresh);
  const heir = link && (all("a", fresh).find((it) => it.getAttribute("href") === link) ?? rows[Math.min(place, rows.length - 1)]);
  if (heir) heir.focus({ preventScroll: true });
}

async function refresh() {
  const page = await fetchPage(document.querySelector("[data-source]")?.dataset.source ?? location.href);
  for (const old of all("[data-live]")) {
    const fresh = page.getElementById(old.id);
    if (!fresh || (old.dataset.version && old.dataset.version === fresh.dataset.version)) continue;
    // Nothing is swapped under someone who is deciding or typing.
    if ("hold" in old.dataset || (old.dataset.version && all("textarea", old).some((box) => box.value))) {
      for (const banner of all(".changed")) banner.hidden = false;
    } else if (!old.querySelector(":popover-open")) {
      swap(old, fresh);
    }
  }
  showTimes();
  countSteps();
}

async function followChanges() {
  const { dataset } = document.body;
  const status = document.getElementById("connection");
  const live = document.querySelector("main [data-live]")?.dataset.live;
  let shown;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden) continue;
    showTimes();
    try {
      // The first part moves with every event, and the second with actions, pauses and notification routes.
      const [events, health] = (await fetchText(dataset.changes)).split(" ");
      const revision = live === "health" ? health : events + health;
      if (live !== undefined && revision !== shown && !document.querySelector("main :popover-open")) {
        await refresh();
        shown = revision;
      }
      status.textContent = "";
    } catch (error) {
      status.textContent = error instanceof TypeError ? "The gate cannot be reached, so this may be out of date." : error.message;
    }
  }
}

/** What is typed into a form outlives Back, a reload and a login that lapses. Logging out forgets it. */
function keepDrafts() {
  for (const mark of all("template[data-draft]")) {
    const name = `draft ${document.body.dataset.person} ${mark.dataset.draft}`;
    const form = mark.closest("form");
    const boxes = all("textarea, select:not([autocomplete=off])", form);
    const draft = JSON.parse(sessionStorage.getItem(name)) ?? {};
    if ("restores" in mark.dataset) boxes.forEach((box) => (box.value = draft[box.name] ?? box.value));
    // A step that someone had left out must not come back unnoticed.
    const ticks = [...form.elements].filter((it) => it.type === "checkbox");
    ticks.forEach((tick) => (tick.checked ||= draft[tick.name] === true));
    const save = () => {
      for (const tick of ticks) draft[tick.name] = tick.checked;
      for (const box of boxes) draft[box.name] = box.value;
      sessionStorage.setItem(name, JSON.stringify(draft));
    };
    for (const event of ["input", "submit"]) form.addEventListener(event, save);
    ticks.forEach((tick) => tick.addEventListener("change", save));
  }
  document.querySelector(".account form")?.addEventListener("submit", () => sessionStorage.clear());
}

/** A plan's Approve button says how many steps it approves. */
function countSteps() {
  const button = document.querySelector("button[data-steps]");
  if (!button) return;
  const steps = Number(button.dataset.steps);
  const kept = steps - all(".steps [type=checkbox]:checked").length;
  button.textContent = kept < steps ? `Approve ${kept} of ${steps}` : "Approve all";
  button.disabled = kept === 0;
  button.hidden = kept === steps && "hasApproved" in button.dataset;
  document.querySelector("[data-leaving-out]").hidden = kept === steps;
}

/** A page that answered a form gets an address that Back and a reload can fetch again. */
function takeAddress() {
  const address = document.querySelector("[data-address]")?.dataset.address;
  if (address) history.replaceState(null, "", address + location.hash);
}

/** The key that leads to the queue leads to it as it was last filtered. */
function rememberQueue() {
  if (document.getElementById("queue")) sessionStorage.setItem("queue", location.search);
  const link = document.querySelector("a[data-key=q]");
  if (link) link.search = sessionStorage.getItem("queue") ?? "";
}

/** The gate searches a stretch of history at a time. This goes on until there is a page of results. */
async function finishSearch() {
  const PAGE = 50;
  for (let more; (more = document.querySelector("#results [data-unfinished]")) && all(".rows li").length < PAGE; ) {
    more.textContent = "Searching…";
    const fresh = (await fetchPage(more.href)).getElementById("results");
    const earlier = all(".rows li");
    fresh.querySelector(".rows").prepend(...earlier);
    if (earlier.length) fresh.querySelector(".empty")?.remove();
    swap(document.getElementById("results"), fresh);
    showTimes();
  }
}

/** Two characters closer together than this are typing, unless they step through a list. */
const TYPING_GAP_MS = 1500;
const STEPS = { j: 1, k: -1 };

// A shortcut can load another page in the middle of a sentence, so this outlives the page.
const keys = JSON.parse(sessionStorage.getItem("keys")) ?? {};
/** The button that a shortcut has put the focus on. */
let chosenButton;

function rememberKeys(changes) {
  sessionStorage.setItem("keys", JSON.stringify(Object.assign(keys, changes)));
  const strip = document.getElementById("keys-off");
  if (strip) strip.hidden = !keys.areOff;
}

const turnKeysOn = () => rememberKeys({ areOff: false, last: "", at: 0 });

function targetOf(key) {
  const rows = all("a.row");
  if (key in STEPS) return rows[Math.max(0, rows.indexOf(document.activeElement) + STEPS[key])];
  return all("[data-key]").find((it) => it.dataset.key === key);
}

function isTyping(key, target) {
  const followsAnother = Date.now() - keys.at < TYPING_GAP_MS;
  if (key === " ") return followsAnother ? keys.last !== " " : document.activeElement === chosenButton;
  const browses = keys.last in STEPS || (key === "n" && keys.last === "n");
  return keys.areOff || (!target && !(key in STEPS)) || (followsAnother && !(browses && !target?.matches("button")));
}

function onKey(event) {
  const { key } = event;
  if (key === "Escape") turnKeysOn();
  // Opening a row is deliberate, so whatever comes next starts afresh.
  if (key === "Enter" && !keys.areOff && event.target.matches("a.row")) turnKeysOn();
  if ([...key].length > 1 || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, textarea, select") && (key === " " || !event.target.matches(".steps [type=checkbox]"))) return;
  const target = targetOf(key);
  const typing = isTyping(key, target);
  rememberKeys({ areOff: keys.areOff || typing, last: key, at: Date.now() });
  if (typing) {
    event.preventDefault();
    document.activeElement.blur();
  } else if (target) {
    event.preventDefault();
    useShortcut(key, target);
  }
}

/** No single key decides anything: a button that submits only takes the focus, and Enter confirms. */
function useShortcut(key, target) {
  if (!(key in STEPS) && target.matches("a, [popovertarget], [name=revise]")) {
    rememberKeys({ isLeaving: !target.matches("[popovertarget]") });
    target.click();
  } else {
    target.focus();
    chosenButton = target.matches("button") ? target : undefined;
  }
}

/** A login link holds its token after the `#`, which a browser never sends to a server. */
function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  const field = document.getElementById("token");
  if (!token || !field) return;
  field.value = token;
  history.replaceState(null, "", location.pathname + location.search);
}

showTimes();
takeTokenFromLink();
takeAddress();
keepDrafts();
rememberQueue();
countSteps();
document.addEventListener("change", countSteps);
window.addEventListener("pageshow", countSteps);
// Keys that were pressed while this page loaded were not seen.
rememberKeys(keys.isLeaving ? { isLeaving: false, at: Date.now() } : {});
document.addEventListener("keydown", onKey);
document.addEventListener("pointerdown", turnKeysOn);
document.querySelector(".filters")?.addEventListener("change", ({ target }) => {
  if (target.type === "checkbox") target.form.requestSubmit();
});
finishSearch().catch(() => all("[data-unfinished]").forEach((more) => (more.textContent = "Search further")));
if (document.body.dataset.changes) followChanges();

// Keeps the page fresh, and follows its links, without moving anything that the user has set.
(() => {
  "use strict";
  const REFRESH_MS = 3000;
  const GIVE_UP_MS = 60_000;
  const LIST_HELD_MS = 8000;
  const byId = (id) => document.getElementById(id);
  // `fetch` refuses an address that has the token in it, and `origin` leaves that out.
  const here = () => new URL(location.origin + location.pathname + location.search);
  const isPaused = () => here().searchParams.has("paused");
  let timer, request, updatedAt = new Date(), isPressed = false, pointed = { at: 0 };

  function isInUse(node) {
    if (node.hasAttribute("data-keep")) return true;
    const selection = getSelection();
    const isBlock = node.parentNode === byId("page");
    if (isBlock && !selection.isCollapsed && node.id !== "status" && selection.containsNode(node, true)) return true;
    // A row must not move from under a pointer that is about to click it.
    return node.hasAttribute("data-list") && node.contains(pointed.target) && Date.now() - pointed.at < LIST_HELD_MS;
  }

  function swapIn(fresh, isRefresh) {
    const isOurs = (node) => node.hasAttribute("data-chart") || node.id === "live" || node.id === "offline";
    const beforeNodeMorphed = (node) => !(node instanceof Element && (isOurs(node) || (isRefresh && isInUse(node))));
    document.title = fresh.title;
    Idiomorph.morph(byId("page"), fresh.getElementById("page"), { ignoreActiveValue: isRefresh, callbacks: { beforeNodeMorphed } });
    charts.update(chooseTime);
  }

  function showState(fault) {
    const time = `${updatedAt.toISOString().slice(11, 19)} UTC`;
    byId("updated").textContent = `${isPaused() ? "Paused at" : "Updated"} ${time}`;
    Object.assign(byId("pause"), { textContent: isPaused() ? "Resume" : "Pause", ariaPressed: String(isPaused()) });
    Object.assign(byId("offline"), { hidden: !fault, textContent: fault ? `${fault} This page is from ${time}, and may be out of date.` : "" });
    document.body.classList.toggle("stale", Boolean(fault) || isPaused());
  }

  async function load(isRefresh) {
    clearTimeout(timer);
    request?.abort(); // the server then stops its work on that one
    const own = (request = new AbortController());
    const began = performance.now();
    const patience = setTimeout(() => own.abort(), GIVE_UP_MS);
    document.body.classList.toggle("loading", !isRefresh);
    let fault;
    try {
      const reply = await fetch(here(), { signal: own.signal });
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
      if (!fresh.getElementById("page")) fault = `The server answered with the status ${reply.status}.`;
      else if (!(isRefresh && isPressed)) {
        swapIn(fresh, isRefresh);
        updatedAt = new Date();
      }
    } catch {
      fault = "The server is not answering.";
    }
    clearTimeout(patience);
    if (own !== request) return;
    document.body.classList.remove("loading");
    showState(fault);
    refreshIn(Math.max(REFRESH_MS, fault ? 0 : 4 * (performance.now() - began)));
  }

  function refreshIn(ms) {
    if (!isPaused()) timer = setTimeout(() => (document.hidden ? refreshIn(500) : load(true)), ms);
  }

  function withPause(url, paused) {
    url.searchParams.delete("paused");
    if (paused) url.searchParams.set("paused", "1");
    return url.pathname + url.search.replaceAll("%3A", ":");
  }

  function go(url) {
    history.pushState(null, "", withPause(url, isPaused()));
    return load(false);
  }

  function chooseTime(since, until) {
    const url = here();
    url.searchParams.set("since", since);
    url.searchParams.set("until", until);
    go(url);
  }

  const isThisPage = (url) => url.origin === location.origin && url.pathname === location.pathname;

  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey || !isThisPage(new URL(link.href))) return;
    event.preventDefault();
    go(new URL(link.href)).then(() => link.hasAttribute("data-to-top") && scrollTo(0, 0));
  });
  addEventListener("submit", (event) => {
    const url = new URL(event.target.action);
    if (!isThisPage(url)) return;
    event.preventDefault();
    url.search = new URLSearchParams([...new FormData(event.target)].filter(([, value]) => value));
    go(url);
  });
  addEventListener("popstate", () => load(false));
  addEventListener("pointermove", ({ target }) => (pointed = { target, at: Date.now() }));
  addEventListener("pointerdown", () => (isPressed = true), true);
  for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => (isPressed = false));

  byId("pause").onclick = () => {
    history.replaceState(null, "", withPause(here(), !isPaused()));
    clearTimeout(timer);
    request?.abort();
    request = undefined;
    document.body.classList.remove("loading");
    showState();
    refreshIn(0);
  };
  byId("live").hidden = false;
  charts.update(chooseTime);
  showState();
  refreshIn(REFRESH_MS);
})();

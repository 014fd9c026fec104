// The dashboard: it fetches its own page again every few seconds.
const REFRESH_MS = 2000;
const address = (path) => new URL(path, location.origin + location.pathname);

async function showSpans(turn, detail) {
  const key = encodeURIComponent(turn.key);
  const reply = await fetch(address(`api/turn?key=${key}`));
  if (reply.ok) detail.firstChild.replaceChildren(...waterfall(await reply.json()).firstChild.childNodes);
  const link = element("a", { href: address(`api/perfetto?key=${key}`) }, "Perfetto file");
  detail.firstChild.append(element("p", {}, link));
}

async function refresh() {
  const began = performance.now();
  try {
    const reply = await fetch(address(location.search), { signal: AbortSignal.timeout(15 * REFRESH_MS) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    data = JSON.parse(fresh.getElementById("data").textContent);
    document.title = fresh.title;
    for (const id of ["verdict", "stages", "freshness"]) byId(id).replaceWith(fresh.getElementById(id));
    const scrolled = scrollY;
    drawCharts();
    // The list holds still while somebody is using it.
    if (!document.querySelector("td.detail") && !byId("turns").tBodies[0].contains(document.activeElement)) drawList();
    scrollTo(scrollX, scrolled);
  } catch {
    Object.assign(byId("freshness"), { className: "bad", textContent: "The server is not answering, so these figures are out of date." });
  }
  setTimeout(refresh, Math.max(REFRESH_MS, 4 * (performance.now() - began)));
}

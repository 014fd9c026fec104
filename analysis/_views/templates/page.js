"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const whole = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));
const nameOf = (key) => (Object.hasOwn(data.names, key) ? data.names[key] : key);

// Children that are strings become text, so nothing of the user's is ever parsed as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function drawLimits(plot, vertical) {
  const { ctx, bbox } = plot;
  const scale = devicePixelRatio;
  ctx.save();
  ctx.strokeStyle = ctx.fillStyle = colour("bad");
  ctx.lineWidth = 1.5 * scale;
  ctx.font = `${12 * scale}px system-ui, sans-serif`;
  ctx.setLineDash([5 * scale, 4 * scale]);
  data.limits.forEach(([name, ms], place) => {
    const at = plot.valToPos(ms, vertical ? "x" : "y", true);
    ctx.beginPath();
    ctx.moveTo(...(vertical ? [at, bbox.top] : [bbox.left, at]));
    ctx.lineTo(...(vertical ? [at, bbox.top + bbox.height] : [bbox.left + bbox.width, at]));
    ctx.stroke();
    if (!vertical) return;
    const onLeft = at > bbox.left + bbox.width / 2;
    ctx.textAlign = onLeft ? "right" : "left";
    ctx.fillText(name, at + (onLeft ? -5 : 5) * scale, bbox.top + (8 + 15 * place) * scale);
  });
  ctx.restore();
}

function chart(parent, description, options, values) {
  const axis = { stroke: colour("dim"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  const holder = element("div", { role: "img", ariaLabel: description });
  parent.append(holder);
  const axes = options.axes.map((own) => ({ ...axis, labelFont: "12px system-ui", ...own }));
  new uPlot({ ...options, axes, width: parent.clientWidth, height: 230 }, values, holder);
}

function drawHistogram(parent, { edges, sides, gathers }) {
  const series = Object.keys(sides).map((name, index) => ({
    label: data.legend?.[name] ?? (name || "turns"),
    stroke: colour("ab"[index]),
    fill: `${colour("ab"[index])}55`,
    paths: uPlot.paths.stepped({ align: 1 }),
    points: { show: false },
    value: (_, share) => (share == null ? "–" : `${share.toFixed(1)}%`),
  }));
  const options = {
    scales: { x: { time: false } },
    axes: [{ label: gathers ? "wait (ms); the last bar also holds all longer waits" : "wait (ms)" }, { label: "% of turns" }],
    series: [{ label: "wait from (ms)", value: (_, ms) => whole(ms) }, ...series],
    hooks: { draw: [(plot) => drawLimits(plot, true)] },
  };
  const shares = Object.values(sides).map((side) => [...side, 0]);
  chart(parent, "A histogram of the wait", options, [edges, ...shares]);
}

function drawTrend(parent, { name, hasTime, x, lines }, top) {
  const series = Object.keys(lines).map((line, index) => ({
    label: `${name} ${line}`,
    stroke: colour("ab"[index]),
    width: 1.5,
    value: (_, ms) => whole(ms),
  }));
  const options = {
    scales: { x: { time: hasTime }, y: { range: [0, top] } },
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    axes: [{}, { label: `${name} wait (ms)`, size: 55 }],
    series: [{ label: hasTime ? "UTC" : "turn" }, ...series],
    hooks: { draw: [(plot) => drawLimits(plot, false)] },
  };
  if (data.legend) parent.append(element("p", { className: "bold" }, data.legend[name]));
  chart(parent, `The wait over time ${name}`, options, [x, ...Object.values(lines)]);
}

function drawCharts() {
  const [histogram, trends] = [byId("histogram"), byId("trends")];
  for (const parent of [histogram, trends]) parent.replaceChildren(data.histogram ? "" : "No turn has a wait.");
  if (!data.histogram) return;
  drawHistogram(histogram, data.histogram);
  const heights = data.trends.flatMap((trend) => Object.values(trend.lines).flat());
  const top = 1.1 * Math.max(...heights, ...data.limits.map(([, ms]) => ms));
  for (const trend of data.trends) drawTrend(trends, trend, top);
}

function waterfall(turn) {
  // Playback runs on for seconds, and would leave the wait no room.
  const last = Math.max(1, ...turn.bars.map((bar) => bar[3]));
  const { sound, unseen, isUnseenEstimated } = data.recorded?.[turn.id] ?? {};
  const to = sound?.to ?? Math.min(last, 1.25 * (turn.wait ?? last));
  const from = sound?.from ?? Math.max(Math.min(0, ...turn.bars.map((bar) => bar[2])), -0.25 * to);
  const missed = unseen > 0 ? [["missed by the spans", 8, turn.wait - unseen, turn.wait, isUnseenEstimated]] : [];
  const place = (ms) => (100 * (Math.min(Math.max(ms, from), to) - from)) / (to - from);
  const bars = [...turn.bars, ...missed].map(([name, track, start, end, estimated]) => {
    const bar = element("span", { className: `t${track}` });
    Object.assign(bar.style, { left: `${place(start)}%`, width: `${place(end) - place(start)}%` });
    const times = (estimated ? "~" : "") + (start === end ? whole(start) : `${whole(start)} to ${whole(end)}`);
    return element(
      "div",
      { className: "bar" },
      element("span", { title: name }, name),
      element("div", { className: "lane" }, bar),
      element("span", {}, times),
    );
  });
  const about = turn.about.map(([key, value]) => element("p", {}, element("span", { className: "dim" }, `${key}: `), value));
  const caption = element("p", { className: "dim" }, bars.length ? "Times are in ms after the caller stopped speaking." : "This turn has no stages.");
  return element("tr", {}, element("td", { className: "detail" }, caption, ...bars, ...(sound ? player(sound) : []), ...about));
}

const COLUMNS = [
  { key: "id", title: "Turn" },
  ...(data.turns.some((turn) => turn.side) ? [{ key: "side", title: "Side" }] : []),
  { key: "call", title: "Call", wide: true },
  { key: "time", title: "Time (UTC)", wide: true, text: (turn) => utc(turn.time) },
  { key: "status", title: "Status" },
  { key: "rank", title: "Wait (ms)", text: (turn) => turn.silence ?? (turn.estimated ? "~" : "") + whole(turn.wait) },
  { key: "mostly", title: "Largest part, or error", wide: true, text: (turn) => turn.failure || nameOf(turn.mostly) },
];
const PAGE = 50;
const list = { key: "rank", descending: true, length: PAGE };

function utc(ms) {
  const date = new Date(ms ?? NaN);
  return Number.isNaN(+date) ? "" : date.toISOString().slice(5, 19).replace("T", " ");
}

function turnRow(turn) {
  const opener = element("button", { type: "button", ariaExpanded: "false", title: turn.id }, turn.id || "?");
  const cells = COLUMNS.map(({ key, wide, text }) =>
    element("td", { className: wide ? "wide" : "" }, key === "id" ? opener : text ? text(turn) : turn[key]),
  );
  const row = element("tr", { className: turn.silence ? "bad" : "" }, ...cells);
  opener.onclick = () => {
    const opens = opener.ariaExpanded === "false";
    opener.ariaExpanded = String(opens);
    if (opens) row.after(waterfall(turn));
    else row.nextSibling.remove();
    spanDetails();
  };
  return row;
}

function spanDetails() {
  const visible = [...byId("turns").tHead.rows[0].cells].filter((cell) => cell.offsetWidth).length;
  for (const cell of document.querySelectorAll("td.detail")) cell.colSpan = visible;
}

function drawList() {
  const wanted = byId("find").value.toLowerCase();
  const words = (turn) => [turn.id, turn.call, turn.status, ...turn.about.flat()].join("\n").toLowerCase();
  const found = data.turns.filter((turn) => !wanted || words(turn).includes(wanted));
  const { key, descending } = list;
  const order = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  found.sort((a, b) => (a[key] == null) - (b[key] == null) || (descending ? -1 : 1) * order(a[key] ?? 0, b[key] ?? 0));
  byId("turns").tBodies[0].replaceChildren(...found.slice(0, list.length).map(turnRow));
  byId("more").hidden = found.length <= list.length;
  const sample = ` The list has ${whole(data.turns.length)} of ${whole(data.total)} turns: the slowest, unanswered ones, and a spread of the rest.`;
  byId("shown").textContent =
    `Showing ${Math.min(found.length, list.length)} of ${whole(found.length)} turns.` + (data.turns.length < data.total ? sample : "");
  for (const [index, cell] of [...byId("turns").tHead.rows[0].cells].entries())
    cell.ariaSort = COLUMNS[index].key === key ? (descending ? "descending" : "ascending") : "none";
}

function heading({ key, title, wide }) {
  const button = element("button", { type: "button" }, title);
  button.onclick = () => {
    Object.assign(list, { key, descending: list.key === key && !list.descending });
    drawList();
  };
  return element("th", { scope: "col", className: wide ? "wide" : "" }, button);
}

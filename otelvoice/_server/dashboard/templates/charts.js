// The overview's charts. They are made once and then given new data, so that they keep their state.
const charts = (() => {
  "use strict";
  const plots = new Map(); // by the id of their holder
  const ARMED_AFTER_PX = 8;
  let data, onChosen;
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const whole = (value) => (value == null ? "" : Math.round(value).toLocaleString("en"));
  const utc = (seconds) => new Date(seconds * 1000).toISOString();
  const line = (label, name, more = {}) => ({
    label,
    stroke: () => colour(name),
    width: 2,
    points: { show: false, filter: lonePoints, fill: () => colour(name), size: 5 },
    value: (_, value) => whole(value),
    ...more,
  });
  const bars = (label, name, opacity) =>
    line(label, name, { width: 0, fill: () => colour(name) + opacity, points: { show: false }, paths: uPlot.paths.bars({ size: [0.85] }) });

  // A period with no neighbour has no line, and would not be seen.
  function lonePoints(plot, series) {
    const values = plot.data[series];
    const lone = values.flatMap((value, at) => (value != null && values[at - 1] == null && values[at + 1] == null ? [at] : []));
    return lone.length ? lone : null;
  }

  function timeLabels(_, ticks, __, ___, step) {
    return ticks.map((seconds, at) => {
      const [day, time] = [utc(seconds).slice(5, 10), utc(seconds).slice(11, step < 60 ? 19 : 16)];
      if (step >= 86400) return day;
      return at && day === utc(ticks[at - 1]).slice(5, 10) ? time : `${time}\n${day}`;
    });
  }

  function drawMarks(plot, withLimits) {
    const { ctx, bbox } = plot;
    const scale = devicePixelRatio;
    const dashed = (from, to, name) => {
      ctx.strokeStyle = ctx.fillStyle = colour(name);
      ctx.beginPath();
      ctx.moveTo(...from);
      ctx.lineTo(...to);
      ctx.stroke();
    };
    ctx.save();
    Object.assign(ctx, { lineWidth: scale, font: `${11 * scale}px system-ui, sans-serif`, textBaseline: "bottom", textAlign: "left" });
    ctx.setLineDash([5 * scale, 4 * scale]);
    for (const [name, ms] of withLimits ? data.limits : []) {
      const y = plot.valToPos(ms, "y", true);
      dashed([bbox.left, y], [bbox.left + bbox.width, y], "bad");
      ctx.fillText(name, bbox.left + 4 * scale, y - 2 * scale);
    }
    for (const [since, until] of data.changes) {
      const [from, to] = [since, until ?? plot.scales.x.max].map((seconds) => plot.valToPos(seconds, "x", true));
      ctx.fillStyle = `${colour("warn")}18`;
      ctx.fillRect(from, bbox.top, to - from, bbox.height);
      dashed([from, bbox.top], [from, bbox.top + bbox.height], "text");
      ctx.textAlign = "right";
      if (withLimits) ctx.fillText("change", from - 4 * scale, bbox.top + 13 * scale);
    }
    ctx.restore();
  }

  function chosen(plot) {
    const { left, width } = plot.select;
    plot.setSelect({ width: 0, height: 0 }, false);
    if (width < ARMED_AFTER_PX) return;
    const [since, until] = [left, left + width].map((x) => plot.posToVal(x, "x"));
    onChosen(utc(Math.floor(since)).slice(0, 19), utc(Math.ceil(until)).slice(0, 19));
  }

  // uPlot follows only a mouse.
  function allowTouch(plot) {
    let began;
    const x = (event) => Math.min(Math.max(event.clientX - plot.over.getBoundingClientRect().left, 0), plot.over.clientWidth);
    plot.over.onpointerdown = (event) => (began = event.pointerType === "touch" ? x(event) : undefined);
    plot.over.onpointermove = (event) => {
      if (began === undefined) return;
      plot.setSelect({ left: Math.min(began, x(event)), width: Math.abs(x(event) - began), top: 0, height: plot.over.clientHeight }, false);
    };
    plot.over.onpointerup = () => began !== undefined && chosen(plot);
    plot.over.onpointercancel = () => plot.setSelect({ width: 0, height: 0 }, false);
  }

  function draw(id, height, series, values, withLimits = false) {
    const holder = document.getElementById(id);
    const times = data.turns.map((_, at) => data.start + (at + 0.5) * data.step);
    const names = series.map((each) => each.label).join();
    const old = plots.get(id);
    if (old?.names === names && holder.contains(old.plot.root)) return old.plot.setData([times, ...values]);
    old?.plot.destroy();
    const axis = { stroke: () => colour("dim"), grid: { stroke: () => colour("line"), width: 1 }, ticks: { show: false }, font: "11px system-ui" };
    const top = (most) => 1.1 * Math.max(most, 1, ...(withLimits ? data.limits.map(([, ms]) => ms) : []));
    const options = {
      width: holder.clientWidth,
      height,
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      scales: { x: { range: () => [data.start, data.start + data.turns.length * data.step] }, y: { range: (_, __, most) => [0, top(most)] } },
      axes: [{ ...axis, values: timeLabels, size: 36, space: 65 }, { ...axis, size: 48, incrs: [1, 2, 5].flatMap((n) => [0, 1, 2, 3, 4, 5, 6].map((power) => n * 10 ** power)).sort((a, b) => a - b), values: (_, ticks) => ticks.map(whole) }],
      cursor: { y: false, drag: { x: true, y: false, setScale: false }, bind: { dblclick: () => null } },
      series: [{ label: "UTC", value: (_, seconds) => (seconds == null ? "" : utc(seconds - data.step / 2).slice(11, 19)) }, ...series],
      hooks: { draw: [(plot) => drawMarks(plot, withLimits)], setSelect: [chosen] },
    };
    const plot = new uPlot(options, [times, ...values], holder);
    allowTouch(plot);
    plots.set(id, { plot, names });
  }

  function update(choose) {
    onChosen = choose;
    const fresh = JSON.parse(document.getElementById("chart-data")?.textContent ?? "null");
    if (!fresh) return;
    data = fresh;
    draw("wait-chart", 210, [line("median (p50)", "a"), line("p95", "b")], [data.p50, data.p95], true);
    const stages = data.stages.map(([name, shade]) => line(name, shade));
    if (stages.length) draw("stage-chart", 190, stages, data.stages.map((stage) => stage[2]));
    const counts = [bars("all", "dim", "55"), bars("with an error", "warn", "cc"), bars("with no answer", "bad", "ff")];
    draw("turn-chart", 190, counts, [data.turns, data.failed, data.unanswered]);
    fit();
  }

  function fit() {
    for (const { plot } of plots.values()) {
      const width = plot.root.parentNode?.clientWidth;
      if (width && width !== plot.width) plot.setSize({ width, height: plot.height });
    }
  }

  addEventListener("resize", fit);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plots.forEach(({ plot }) => plot.redraw(true, true)));
  return { update };
})();

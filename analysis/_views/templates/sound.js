// A recording's waveforms, and the player of a turn.
const SIDES = ["caller", "agent"];

function waveform(heights, side) {
  const picture = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const outline = document.createElementNS(picture.namespaceURI, "path");
  picture.setAttribute("viewBox", `0 -100 ${heights.length} 200`);
  picture.setAttribute("preserveAspectRatio", "none");
  picture.setAttribute("class", `wave ${SIDES[side]}`);
  outline.setAttribute("d", heights.map((height, x) => `M${x} ${-height - 1}h1v${2 * height + 2}h-1z`).join(""));
  picture.append(outline);
  return picture;
}

function player({ sides, clip }) {
  const audio = element("audio", { controls: true, src: clip, ariaLabel: "This turn's sound" });
  const cursors = sides.map(() => element("i", { className: "cursor" }));
  const follow = () => {
    for (const cursor of cursors) cursor.style.left = `${(100 * audio.currentTime) / audio.duration}%`;
    if (!audio.paused) requestAnimationFrame(follow);
  };
  audio.onplay = audio.onseeked = follow;
  const lanes = sides.map((heights, side) => {
    const lane = element("div", { className: "sound" }, waveform(heights, side), cursors[side]);
    return element("div", { className: "bar" }, element("span", {}, SIDES[side]), lane, element("span", {}));
  });
  return [...lanes, audio];
}

function drawOverview() {
  if (!data.overview) return;
  const rows = data.overview.map(({ from, to, sides, marks }) => {
    const place = (seconds) => (100 * (Math.min(Math.max(seconds, from), to) - from)) / (to - from);
    const shades = marks.map(([kind, start, end, text]) => {
      const shade = element("span", { className: `mark ${kind}` }, start >= from ? text : "");
      Object.assign(shade.style, { left: `${place(start)}%`, width: `${place(end) - place(start)}%` });
      return shade;
    });
    const caption = element("p", { className: "dim" }, `${whole(from)} to ${whole(to)} s: the caller above, the agent below`);
    return element("div", {}, caption, element("div", { className: "sound overview" }, ...shades, ...sides.map(waveform)));
  });
  byId("overview").replaceChildren(...rows);
}

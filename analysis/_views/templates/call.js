// The call view: its ruler, zoom, recording and Perfetto button.
(() => {
  "use strict";
  const byId = (id) => document.getElementById(id);
  if (!byId("call-data")) return;
  const call = JSON.parse(byId("call-data").textContent);
  const [start, end] = call.axis;
  const [viewport, lanes, audio] = ["viewport", "lanes", "audio"].map(byId);
  const turns = [...document.querySelectorAll(".turn details")];
  const percent = (ms) => `${(100 * (ms - start)) / (end - start)}%`;
  const PERFETTO = "https://ui.perfetto.dev";
  const WIDEST_PX = 200_000;

  function clock(ms, digits) {
    const seconds = +(ms / 1000).toFixed(digits);
    return `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(digits).padStart(digits ? 4 : 2, "0")}`;
  }

  function warn(text) {
    Object.assign(byId("trouble"), { hidden: false, textContent: text });
  }

  function drawRuler() {
    const shortest = (70 * (end - start)) / lanes.clientWidth;
    const steps = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800].map((seconds) => seconds * 1000);
    const step = steps.find((ms) => ms >= shortest) ?? Math.ceil(shortest / 3.6e6) * 3.6e6;
    const ticks = [];
    for (let ms = Math.ceil(start / step) * step; ms < end; ms += step) {
      const tick = Object.assign(document.createElement("span"), { textContent: clock(ms, step < 1000 ? 1 : 0) });
      tick.style.left = percent(ms);
      ticks.push(tick);
    }
    byId("ruler").replaceChildren(...ticks);
  }

  let zoom = 1;
  function zoomTo(wanted) {
    const middle = (viewport.scrollLeft + viewport.clientWidth / 2) / lanes.clientWidth;
    zoom = Math.max(Math.min(wanted, Math.min(end - start, WIDEST_PX) / viewport.clientWidth), 1);
    lanes.style.width = `${100 * zoom}%`;
    viewport.scrollLeft = middle * lanes.clientWidth - viewport.clientWidth / 2;
    drawRuler();
  }

  function bringIntoView(ms) {
    const x = ((ms - start) / (end - start)) * lanes.clientWidth - viewport.scrollLeft;
    if (x < 0 || x > 0.9 * viewport.clientWidth) viewport.scrollLeft += x - 0.3 * viewport.clientWidth;
  }

  function openNamedTurn() {
    const turn = turns.find((each) => `#${each.id}` === (location.hash || `#turn-${call.named}`));
    if (!turn) return;
    turn.open = true;
    turn.scrollIntoView({ block: "nearest" });
    bringIntoView(+turn.dataset.at);
  }

  function playFrom(ms) {
    const seconds = Math.max(ms - call.recordingAt, 0) / 1000;
    if (seconds >= audio.duration) return warn("The recording ends before that.");
    byId("trouble").hidden = true;
    audio.currentTime = seconds;
    audio.play().catch(() => {}); // a fault in the file is told by the error event
  }

  function followPlayback() {
    const ms = call.recordingAt + audio.currentTime * 1000;
    byId("position").textContent = clock(ms, 1);
    byId("playhead").hidden = false;
    byId("playhead").style.left = percent(ms);
    byId("play").textContent = audio.paused ? "▶ Play" : "❚❚ Pause";
    const current = turns.findLast((turn) => +turn.previousElementSibling.dataset.from <= ms + 1);
    for (const turn of turns) turn.parentNode.classList.toggle("playing", turn === current && !audio.paused);
    if (!audio.paused) bringIntoView(ms);
  }

  function drawWaveform() {
    const colours = () => {
      const style = getComputedStyle(document.documentElement);
      return ["--a", "--b"].map((name) => style.getPropertyValue(name)).map((c) => ({ waveColor: c, progressColor: c }));
    };
    const place = (seconds) =>
      Object.assign(byId("wave").style, { left: percent(call.recordingAt), width: percent(start + seconds * 1000) });
    place(call.seconds ?? (end - start) / 1000);
    // Without peaks, the library fetches and decodes the file itself.
    const known = call.peaks ? { peaks: call.peaks, duration: call.seconds } : { normalize: true };
    const options = { container: byId("wave"), media: audio, height: 36, cursorWidth: 0, interact: false, autoScroll: false };
    const waveform = WaveSurfer.create({ ...options, ...known, splitChannels: colours() });
    waveform.on("decode", (seconds) => {
      place(call.seconds ?? seconds);
      const isMono = waveform.getDecodedData().numberOfChannels === 1;
      for (const who of document.querySelectorAll(".who")) who.hidden = isMono;
    });
    waveform.on("error", () => warn("This browser cannot play the recording, or its file is damaged."));
    waveform.on("timeupdate", followPlayback);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => waveform.setOptions({ splitChannels: colours() }));
  }

  function setUpSound() {
    drawWaveform();
    audio.onplay = audio.onpause = followPlayback;
    byId("play").onclick = () => (audio.paused ? playFrom(call.recordingAt + (audio.ended ? 0 : audio.currentTime * 1000)) : audio.pause());
    byId("sound").onclick = ({ clientX }) => {
      const { left, width } = lanes.getBoundingClientRect();
      playFrom(start + ((clientX - left) / width) * (end - start));
    };
    for (const turn of turns) {
      const button = turn.previousElementSibling;
      button.onclick = () => playFrom(+button.dataset.from);
      for (const link of lanes.querySelectorAll(`[href="#${turn.id}"]`)) link.onclick = button.onclick;
    }
  }

  // Perfetto listens only once it has loaded, which it shows by answering a PING.
  async function openInPerfetto() {
    const tab = open(PERFETTO);
    if (!tab) return warn("The browser blocked the new tab. Allow pop-ups here, or download the Perfetto file.");
    const pings = setInterval(() => tab.postMessage("PING", "*"), 100);
    try {
      const buffer = fetch(byId("perfetto-file").href.replace(/\/\/[^/]*@/, "//")).then((reply) => reply.arrayBuffer());
      await new Promise((resolve, reject) => {
        addEventListener("message", ({ source, data }) => source === tab && data === "PONG" && resolve());
        setTimeout(reject, 30_000);
      });
      tab.postMessage({ perfetto: { buffer: await buffer, title: `Call ${call.id}`, fileName: "call.json" } }, PERFETTO);
    } catch {
      warn("ui.perfetto.dev did not answer. Download the Perfetto file, and open it where there is a network.");
    } finally {
      clearInterval(pings);
    }
  }

  byId("zoom-in").onclick = () => zoomTo(zoom * 2);
  byId("zoom-out").onclick = () => zoomTo(zoom / 2);
  byId("zoom-fit").onclick = () => zoomTo(1);
  Object.assign(byId("perfetto"), { hidden: location.protocol === "file:", onclick: openInPerfetto });
  addEventListener("resize", drawRuler);
  addEventListener("hashchange", openNamedTurn);
  zoomTo(Math.min((75 * call.turns) / viewport.clientWidth, 8));
  bringIntoView(+(turns.find((turn) => turn.open) ?? turns[0]).dataset.at);
  if (audio) setUpSound();
  openNamedTurn();
})();

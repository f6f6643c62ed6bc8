// Follows a fleet, or plays a run. Users' text only ever goes into textContent.

import { FleetMap, GAP, UNSURVEYED, element, spell } from "./map.js";

const PLAY_S = 20; // a whole run plays in this long
const STALL_MS = 2000;
const URGENCY = ["alarm", "trouble", "news", "warning"];
const QUESTIONS = {
  home: (who) => `Send ${who} home? ${chosen ? "Resume sends it out again." : "That ends the survey, and cannot be undone."}`,
  remove: (who) => `Remove ${who}? Say yes only if it will drive no more: the others will then use its ground.`,
  extend: () => "Make the mission five minutes longer?",
};
const $ = (id) => document.getElementById(id);
const chart = new FleetMap(choose, lift);
const cards = new Map();
let scene = null;
let heardAt = performance.now();
let tracks = {};
let chosen = "";
let shownLayer = 0;
let version = -1; // of the picture
let pointer = null;
let spot = null; // that was tapped
let corners = null; // of the zone that is being drawn
let zoneName = "";
let playing = null;

function clock(timeS) {
  return `${Math.floor(timeS / 60)}:${String(Math.floor(timeS % 60)).padStart(2, "0")}`;
}

// Elements are kept while they say the same, or a tap could land on one that has just been replaced.
function fill(parent, items, make) {
  const key = JSON.stringify(items);
  if (parent.dataset.key !== key) parent.replaceChildren(...items.map(make));
  parent.dataset.key = key;
}

function choose(name) {
  chosen = name === chosen ? "" : name;
  chart.lookAt(scene.robots.find((robot) => robot.name === chosen)?.place);
  showScene(scene);
}

function showCard(robot) {
  if (!cards.has(robot.name)) {
    const card = element("div", "", "card");
    card.append(element("b", robot.name), element("span"), element("p"));
    card.style.setProperty("--colour", robot.colour);
    card.onclick = () => choose(robot.name);
    cards.set(robot.name, card);
  }
  const card = cards.get(robot.name);
  card.children[1].textContent = robot.state;
  card.children[2].textContent = robot.details.join("\n");
  card.classList.toggle("trouble", Boolean(robot.trouble));
  card.classList.toggle("chosen", robot.name === chosen);
}

function showScene(latest) {
  if (latest.mission !== scene?.mission) {
    chart.clear();
    tracks = {};
    version = -1;
    $("unsent").hidden = true;
    setSpot(null);
    setSketch(null);
  }
  scene = latest;
  const { live, robots, ended } = scene;
  const names = robots.map((robot) => robot.name).sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  if (!names.includes(chosen)) chosen = "";
  document.title = $("title").textContent = scene.title;
  let time = clock(scene.time_s) + (scene.duration_s ? ` of ${clock(scene.duration_s)}` : "");
  if (live && !ended && scene.duration_s) time += ` · ${clock(Math.max(0, scene.duration_s - Math.floor(scene.time_s)))} left`;
  $("note").textContent = scene.channels.length ? `${time} · ${scene.note}` : scene.note;

  const notices = scene.notices.map(({ text, kind }) => [text, kind]);
  const troubles = robots.filter((robot) => robot.trouble).map((robot) => [robot.trouble, "trouble", robot.name]);
  const alerts = [...notices, ...troubles].sort(([, a], [, b]) => URGENCY.indexOf(a) - URGENCY.indexOf(b));
  fill($("notices"), alerts, ([text, kind, name]) => {
    return Object.assign(element("p", text, kind), { onclick: name && (() => choose(name)) });
  });
  robots.forEach(showCard);
  fill($("robots"), names, (name) => cards.get(name));
  $("robots").classList.toggle("many", names.length > 8);
  fill($("target"), ["", ...names], (name) => new Option(name || "All", name));
  $("target").value = chosen;
  fill($("channel"), scene.channels, (name, index) => new Option(name, index));

  const running = live && scene.channels.length && !ended;
  // The drawing stays until the robots have the zone, so that it can be sent again.
  if (corners && (!running || scene.zones.some((zone) => zone.name === zoneName))) setSketch(null);
  const shown = {
    orders: live && !scene.concluded,
    player: !live,
    channel: scene.channels.length > 1,
    draw: running,
    extend: running && scene.duration_s && !corners,
    remove: live && !scene.concluded && scene.mission && robots.some((robot) => robot.name === chosen && robot.trouble),
    save: scene.unsaved,
    report: scene.report,
  };
  for (const [id, visible] of Object.entries(shown)) $(id).hidden = !visible;
  $("remove").textContent = `Remove ${chosen}`;
  $("show-routes").parentElement.hidden = !live;
  chart.setRobots(robots, tracks, chosen);
  chart.setZones(scene.zones, live);
}

function showLayer() {
  const { layers, background } = chart.picture;
  const layer = layers[shownLayer] ?? layers[0];
  fill($("layers"), layers.map(({ name }) => name), (name, index) => {
    return Object.assign(element("button", name), { onclick: () => ((shownLayer = index), showLayer()) });
  });
  [...$("layers").children].forEach((button, index) => (button.ariaPressed = layers[index] === layer));
  chart.paint(layer, 1 - $("opacity").value / 100);
  $("veil").hidden = !background;
  $("scale").hidden = !layer;
  $("hatching").hidden = !(layer && chart.picture.cells.includes(UNSURVEYED));
  const [gaps, site] = [(kind) => kind === GAP, Boolean].map((test) => chart.picture.cells.filter(test).length);
  $("gaps").hidden = !gaps;
  $("gaps").textContent = `Still to be covered: ${Math.ceil((100 * gaps) / site)} %`;
  $("caption").textContent = layer?.title ?? "No samples yet";
  if (layer) {
    [$("low").textContent, $("high").textContent] = layer.limits.map((limit) => `${spell(limit, layer)} ${layer.unit}`);
    $("ramp").style.background = `linear-gradient(to right, ${layer.palette.map((rgb) => `rgb(${rgb})`)})`;
  }
  showReadout();
}

function showReadout() {
  const reading = (pointer ?? spot) && chart.picture ? chart.describe(pointer ?? spot) : "";
  $("readout").textContent = corners ? "Tap each corner of the zone" : reading;
}

// It has its own timer, since a stalled request may never end.
function watchLink() {
  const silentMs = performance.now() - heardAt;
  const stalled = scene?.live !== false && silentMs > STALL_MS;
  document.body.classList.toggle("stalled", stalled && !scene?.concluded);
  $("stalled").hidden = !stalled;
  if (!stalled) return;
  $("save").hidden = $("report").hidden = true;
  $("stalled").className = scene?.concluded ? "" : "alarm";
  $("stalled").textContent = scene?.concluded
    ? `The rehearsal is over, and fieldswarm has ended. Its report is ${scene.concluded}.`
    : `NOT LIVE. This page has heard nothing from fieldswarm for ${Math.floor(silentMs / 1000)} s. ` +
      (scene?.ended ? "The mission was over by then; see the terminal." : "The robots may be working on.");
}

// Asks again and again of a fleet, and of a run whenever the question has changed.
async function follow(resource, livePeriodMs, patienceMs, show) {
  let answered = null;
  for (;;) {
    const [channel, mission, askedAt] = [$("channel").value || 0, scene?.mission, performance.now()];
    const { value, max } = $("slider");
    const query = `channel=${channel}` + (value === max ? "" : `&time_s=${(scene.duration_s * value) / max}`);
    // The first scene clears the map, so nothing else is asked for before it.
    if ((scene || resource === "scene") && (query !== answered || scene?.live !== false)) {
      try {
        const reply = await fetch(`${resource}?${query}&version=${version}`, { signal: AbortSignal.timeout(patienceMs) });
        const content = await reply.json();
        const current = resource === "scene" || (mission === scene?.mission && channel == ($("channel").value || 0));
        if (current) show(content, askedAt);
        answered = current ? query : null;
      } catch (error) {
        answered = null;
        console.warn(error);
      }
    }
    const soon = (scene?.live === false && answered) || (resource !== "scene" && !chart.picture);
    await new Promise((wake) => setTimeout(wake, soon ? 60 + 240 * Boolean(scene?.live) : livePeriodMs));
  }
}

async function confirmed(question) {
  $("question").querySelector("p").textContent = question;
  $("question").returnValue = "";
  $("question").showModal();
  await new Promise((closed) => ($("question").onclose = closed));
  return $("question").returnValue === "yes";
}

async function order(action, keys = {}) {
  const robot = (["pause", "resume", "home", "remove"].includes(action) && chosen) || null;
  const { mission } = scene;
  if (QUESTIONS[action] && !(await confirmed(QUESTIONS[action](robot ?? "all robots")))) return;
  const body = JSON.stringify({ action, robot, mission, stamp_s: scene.stamp_s, tickets: scene.tickets, ...keys });
  $("unsent").hidden = true;
  const refusal = await fetch("order", { method: "POST", body, signal: AbortSignal.timeout(STALL_MS) })
    .then(async (reply) => (await reply.json()).refusal)
    .catch(() => "this page cannot reach fieldswarm");
  if (!refusal) return;
  const word = { "keep-out": keys.ring ? "keep out" : "open the zone" }[action] ?? action;
  const advice = ["stop", "pause"].includes(action)
    ? "The robots may still be moving. Press it again, or use the transmitter or the power switch."
    : "Press it again.";
  $("unsent").textContent = `${word.toUpperCase()} NOT DELIVERED: ${refusal}. ${advice}`;
  $("unsent").hidden = false;
}

async function lift(zone) {
  if (!corners && (await confirmed("Open this zone again?"))) order("keep-out", { zone });
}

function setSketch(points) {
  corners = points;
  chart.setSketch(corners);
  $("draw").textContent = corners ? "Cancel" : "Keep out…";
  // They are there from the start, or the map would shift between two taps.
  $("undo").hidden = $("finish").hidden = !corners;
  $("undo").disabled = !corners?.length;
  $("finish").disabled = !(corners?.length >= 3);
  showReadout();
}

function setSpot(place) {
  spot = place;
  chart.mark(place);
  showReadout();
}

function setPlaying(wanted) {
  clearInterval(playing);
  $("play").textContent = wanted ? "Pause" : "Play";
  playing = wanted && setInterval(advance, (2000 * PLAY_S) / $("slider").max);
}

function advance() {
  $("slider").stepUp(2);
  if ($("slider").value === $("slider").max) setPlaying(false);
}

for (const button of document.querySelectorAll("[data-action]")) button.onclick = () => order(button.dataset.action);
for (const name of ["tracks", "routes"]) {
  $(`show-${name}`).onchange = ({ target }) => (target.checked ? chart[name].addTo(chart.map) : chart[name].remove());
}
$("target").onchange = ({ target }) => choose(target.value);
$("channel").onchange = () => (version = -1);
$("opacity").oninput = showLayer;
$("unsent").onclick = () => ($("unsent").hidden = true);
$("draw").onclick = () => {
  zoneName = `operator/drawn-${Math.random().toString(36).slice(2, 8)}`;
  setSpot(null);
  setSketch(corners ? null : []);
  showScene(scene);
};
$("undo").onclick = () => setSketch(corners.slice(0, -1));
$("finish").onclick = () => order("keep-out", { zone: zoneName, ring: corners.map(({ lng, lat }) => [lng, lat]) });
$("play").onclick = () => {
  if ($("slider").value === $("slider").max) $("slider").value = 0;
  setPlaying(!playing);
};
$("slider").oninput = () => setPlaying(false);
chart.map.on("click", ({ latlng }) => (corners ? setSketch([...corners, latlng]) : setSpot(latlng)));
chart.map.on("mousemove mouseout", ({ type, latlng }) => {
  pointer = type === "mousemove" ? latlng : null;
  showReadout();
});

setInterval(watchLink, 200);
follow("scene", 400, 5000, (latest, askedAt) => {
  heardAt = askedAt; // an answer that was long on its way is as old as its question
  showScene(latest);
});
follow("tracks", 1000, 20_000, (latest) => {
  tracks = latest;
  if (scene) chart.setRobots(scene.robots, tracks, chosen);
});
follow("picture", 1000, 300_000, (picture) => {
  if (!picture) return;
  version = picture.version;
  chart.setPicture(picture);
  showLayer();
});

// Follows a fleet, or plays a run. Users' text only ever goes into textContent.

import { Panel, colourOf } from "./panel.js";

const PLAY_S = 20; // a whole run plays in this long
const MAX_CARDS = 32;
const [title, note, answer, slider, play] = ["title", "note", "answer", "slider", "play"].map(byId);
const panels = [];
let scene = null;
let playing = null;

function byId(id) {
  return document.getElementById(id);
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function clock(timeS) {
  return `${Math.floor(timeS / 60)}:${String(Math.floor(timeS % 60)).padStart(2, "0")}`;
}

function card(robot, index) {
  const box = element("div", "", "card");
  box.style.borderLeftColor = colourOf(index);
  box.append(element("b", robot.name), element("span", robot.state, robot.alarm ? "alarm" : ""));
  box.append(...robot.details.map((detail) => element("p", detail)));
  return box;
}

function draw() {
  for (const panel of panels) panel.draw(scene?.robots ?? []);
}

function showScene(latest) {
  scene = latest;
  document.title = title.textContent = scene.title;
  const time = clock(scene.time_s) + (scene.duration_s ? ` of ${clock(scene.duration_s)}` : "");
  note.textContent = scene.time_s || scene.duration_s ? `${time} · ${scene.note}` : scene.note;
  note.className = byId("robots").className = "";
  byId("orders").hidden = byId("key").hidden = !scene.live;
  byId("player").hidden = scene.live;
  byId("robots").replaceChildren(...scene.robots.slice(0, MAX_CARDS).map(card));
  draw();
}

function showPicture(picture) {
  const layers = picture?.layers ?? [];
  for (const panel of panels.splice(layers.length)) panel.figure.remove();
  layers.forEach((layer, index) => (panels[index] ??= new Panel(byId("panels"))).show(picture, layer));
  draw();
}

function showOutage() {
  if (scene?.ended) {
    note.textContent = "The mission has ended, and fieldswarm has closed. `fieldswarm view RUN` plays a run back.";
    byId("orders").hidden = true;
    return;
  }
  note.textContent = "This page has lost touch with fieldswarm. What it shows is old.";
  note.className = "alarm";
  byId("robots").className = "stale";
}

// Asks again and again of a fleet, and of a run whenever the slider has moved.
async function follow(resource, show, livePeriodMs) {
  let shown = null;
  for (;;) {
    const atEnd = slider.value === slider.max;
    const query = atEnd ? "" : `?time_s=${(scene.duration_s * slider.value) / slider.max}`;
    if (query !== shown || scene?.live !== false) {
      try {
        show(await (await fetch(resource + query)).json());
        shown = query;
      } catch {
        shown = null;
        if (resource === "scene") showOutage();
      }
    }
    await new Promise((wake) => setTimeout(wake, scene?.live === false && shown !== null ? 40 : livePeriodMs));
  }
}

function setPlaying(wanted) {
  clearInterval(playing);
  play.textContent = wanted ? "Pause" : "Play";
  playing = wanted && setInterval(advance, (2000 * PLAY_S) / slider.max);
}

function advance() {
  slider.stepUp(2);
  if (slider.value === slider.max) setPlaying(false);
}

play.onclick = () => {
  if (slider.value === slider.max) slider.value = 0;
  setPlaying(!playing);
};
slider.oninput = () => setPlaying(false);

for (const button of byId("orders").children) {
  button.onclick = async () => {
    answer.textContent = `Sending ${button.dataset.action}…`;
    const reply = await fetch(button.dataset.action, { method: "POST" }).catch(() => null);
    answer.textContent = reply?.ok
      ? await reply.text()
      : `Not sent. Use \`fieldswarm mission ${button.dataset.action}\` in a terminal.`;
  };
}

window.onresize = draw;
follow("scene", showScene, 300);
follow("picture", showPicture, 1000);

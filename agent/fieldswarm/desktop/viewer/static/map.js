// The map, on Leaflet's flat plane: a place [x, y] in metres is its [y, x].

const NO_VALUE = 65535;
export const UNSURVEYED = 1;
export const GAP = 3;
const ZONES = {
  operator: ["#b3261e", "Closed by the operator."],
  shallows: ["#e8590c", "Too shallow"],
  obstacle: ["#1c2430", "An obstacle; it will be tried again"],
};
const flip = ([x, y]) => [y, x];
const bytesOf = (text) => Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0));

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// With enough digits to tell a hundredth of the layer's range apart.
export function spell(value, { limits: [low, high] }) {
  const digits = Math.min(8, Math.max(0, Math.ceil(2 - Math.log10(high - low || 1))));
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export class FleetMap {
  constructor(onChoose, onLift) {
    const options = { crs: L.CRS.Simple, minZoom: -12, maxZoom: 10, zoomSnap: 0, attributionControl: false };
    // Leaflet drops any change of view that is asked for while it animates a zoom.
    this.map = L.map("map", { ...options, doubleClickZoom: false, zoomAnimation: false }).setView([0, 0], 0);
    L.control.scale({ imperial: false }).addTo(this.map);
    this.map.createPane("photo").style.zIndex = 300;
    this.map.createPane("field").style.zIndex = 350;
    [this.tracks, this.routes, this.zones, this.pins] = [0, 1, 2, 3].map(() => L.layerGroup().addTo(this.map));
    this.sketch = L.polygon([], { color: "#b3261e", dashArray: "6 4", interactive: false }).addTo(this.map);
    this.corners = L.layerGroup().addTo(this.map);
    this.spot = L.marker([0, 0], { icon: L.divIcon({ className: "spot", iconSize: 14 }), interactive: false });
    Object.assign(this, { onChoose, onLift });
    this.robots = new Map();
    // The whole area stays in view as notices come and go, until the user moves the map.
    const container = this.map.getContainer();
    for (const kind of ["wheel", "dblclick"]) container.addEventListener(kind, () => (this.moved = true));
    container.querySelector(".leaflet-control-zoom").addEventListener("click", () => (this.moved = true), true);
    container.addEventListener("touchmove", () => (this.moved = true));
    this.map.on("dragstart", () => (this.moved = true));
    new ResizeObserver(() => this.fit()).observe(container);
    const whole = Object.assign(element("a", "Fit", "whole"), { href: "#", role: "button" });
    whole.title = whole.ariaLabel = "Show the whole area";
    container.querySelector(".leaflet-control-zoom").append(whole);
    L.DomEvent.disableClickPropagation(whole).on(whole, "click", (event) => {
      event.preventDefault();
      this.moved = false;
      this.fit();
    });
  }

  // While a zone is drawn, every tap is a corner, whatever lies under it.
  setSketch(corners) {
    this.map.getContainer().classList.toggle("drawing", Boolean(corners));
    this.sketch.setLatLngs(corners ?? []);
    this.corners.clearLayers();
    const style = { radius: 4, color: "#b3261e", fillOpacity: 1, interactive: false, className: "corner" };
    for (const corner of corners ?? []) L.circleMarker(corner, style).addTo(this.corners);
  }

  mark(place) {
    if (place) this.spot.setLatLng(place).addTo(this.map);
    else this.spot.remove();
  }

  fit() {
    this.map.invalidateSize({ animate: false });
    const room = { paddingTopLeft: [16, 16], paddingBottomRight: [36, 16] }; // names stand to the right of their pins
    if (this.field && !this.moved) this.map.fitBounds(this.field.getBounds(), { ...room, animate: false });
  }

  clear() {
    for (const group of [this.tracks, this.routes, this.zones, this.pins]) group.clearLayers();
    this.robots.clear();
    this.field?.remove();
    this.photo?.remove();
    this.field = this.photo = this.picture = this.moved = this.shownZones = null;
  }

  setPicture(picture) {
    this.picture = { ...picture, cells: bytesOf(picture.cells) };
    for (const layer of picture.layers) layer.counts = new Uint16Array(bytesOf(layer.counts).buffer);
    if (this.field) return;
    const bounds = [[0, 0], [picture.rows * picture.cell_m, picture.columns * picture.cell_m]];
    this.field = L.imageOverlay("data:,", bounds, { pane: "field" }).addTo(this.map);
    if (picture.background) {
      this.photo = L.imageOverlay("background", picture.background.map(flip), { pane: "photo" }).addTo(this.map);
    }
    this.fit();
  }

  // Ground that no sample speaks for is hatched.
  paint(layer, opacity) {
    const { rows, columns, cells } = this.picture;
    const pixels = new ImageData(columns, rows);
    const stripe = Math.ceil(Math.max(rows, columns) / 100);
    cells.forEach((kind, cell) => {
      if (!kind) return;
      const [row, column] = [Math.floor(cell / columns), cell % columns];
      const value = this.valueAt(layer, cell);
      let colour = [250, 250, 252, 255];
      if (value !== null) {
        const [low, high] = layer.limits;
        const share = Math.min(1, Math.max(0, (value - low) / (high - low || 1)));
        const faded = kind === UNSURVEYED && Math.floor((row + column) / stripe) % 2;
        colour = [...layer.palette[Math.round(share * (layer.palette.length - 1))], faded ? 130 : 255];
      }
      if (kind === GAP) colour = [255, 184, 108, 255];
      pixels.data.set(colour, 4 * ((rows - 1 - row) * columns + column));
    });
    const canvas = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    this.field.setUrl(canvas.toDataURL()).setOpacity(this.photo ? opacity : 1);
  }

  valueAt(layer, cell) {
    return layer && layer.counts[cell] !== NO_VALUE ? layer.low + layer.step * layer.counts[cell] : null;
  }

  // Value, 95 % bounds as in the report, and coordinates at a place.
  describe({ lng: x, lat: y }) {
    const { origin, cell_m, rows, columns, cells, corners_deg, layers } = this.picture;
    const [across, up] = [x / (columns * cell_m), y / (rows * cell_m)];
    const weights = [(1 - across) * (1 - up), across * (1 - up), (1 - across) * up, across * up];
    const degrees = (axis) => weights.reduce((sum, weight, at) => sum + weight * corners_deg[at][axis], 0).toFixed(6);
    const metres = (value) => value.toFixed(cell_m < 0.5 ? 2 : 1);
    const place = corners_deg ? `${degrees(1)}, ${degrees(0)}` : `x ${metres(origin[0] + x)}, y ${metres(origin[1] + y)}`;
    const cell = across >= 0 && across < 1 && up >= 0 ? Math.floor(up * rows) * columns + Math.floor(across * columns) : -1;
    if (!cells[cell] || this.valueAt(layers[0], cell) === null) return place;
    const [value, deviation, watched] = layers.map((layer, index) => {
      return spell((this.valueAt(layer, cell) ?? NaN) * (index === 1 ? 1.96 : 1), index === 1 ? layers[0] : layer);
    });
    const lack = { [UNSURVEYED]: ", not surveyed", [GAP]: ", still to be covered" }[cells[cell]] ?? "";
    const remark = watched ? `, watched ${watched} %` : lack;
    return `${value} ± ${deviation} ${layers[0].unit}`.trim() + ` (95 %)${remark} at ${place}`;
  }

  setZones(zones, live) {
    const key = JSON.stringify(zones);
    if (key === this.shownZones) return;
    this.shownZones = key;
    this.zones.clearLayers();
    for (const { name, source, rings } of zones) {
      const [colour, meaning] = ZONES[source];
      const style = { color: colour, weight: 2, fillOpacity: 0.3, className: "zone" };
      const shape = L.polygon(rings.map((ring) => [ring.map(flip)]), style).addTo(this.zones);
      const opens = live && source === "operator";
      shape.bindTooltip(opens ? `${meaning} Tap to open it.` : meaning);
      if (opens) shape.on("click", () => this.onLift(name));
    }
  }

  setRobots(robots, tracks, chosen) {
    const placed = new Map(robots.filter((robot) => robot.place).map((robot) => [robot.name, robot]));
    for (const [name, { track, route, home, marker }] of this.robots) {
      if (placed.has(name)) continue;
      this.tracks.removeLayer(track);
      this.routes.removeLayer(route);
      this.pins.removeLayer(home).removeLayer(marker);
      this.robots.delete(name);
    }
    this.map.getContainer().classList.toggle("crowd", placed.size > 8);
    for (const [name, robot] of placed) {
      const { track, route, home, marker, pin } = this.robots.get(name) ?? this.addRobot(robot);
      const faint = chosen && chosen !== name;
      track.setLatLngs([...(tracks[name] ?? []), robot.place].map(flip)).setStyle({ opacity: faint ? 0.25 : 0.9 });
      route.setLatLngs(robot.route.map(flip)).setStyle({ opacity: faint ? 0.15 : 0.8 });
      home.setLatLng(flip(robot.home ?? robot.place)).setOpacity(robot.home ? 1 : 0);
      marker.setLatLng(flip(robot.place)).setZIndexOffset(robot.trouble || chosen === name ? 2000 : 1000);
      const marks = { headed: robot.heading_rad !== null && !robot.lost, trouble: robot.trouble, chosen: chosen === name };
      for (const [mark, applies] of Object.entries(marks)) pin.classList.toggle(mark, Boolean(applies));
      pin.style.setProperty("--turn", `${Math.PI / 4 - robot.heading_rad}rad`);
    }
  }

  addRobot({ name, colour }) {
    const pin = element("div", "", "pin");
    pin.append(element("i"), element("span", name));
    pin.lastChild.dataset.short = name.match(/\d+$/)?.[0] ?? name;
    const line = { color: colour, interactive: false };
    const parts = {
      pin,
      track: L.polyline([], { ...line, weight: 2, className: "track" }).addTo(this.tracks),
      route: L.polyline([], { ...line, weight: 1.5, dashArray: "4 5", className: "route" }).addTo(this.routes),
      home: L.marker([0, 0], { icon: L.divIcon({ className: "home", iconSize: 11 }), title: `Home of ${name}` }),
      marker: L.marker([0, 0], { icon: L.divIcon({ html: pin, className: "", iconSize: 0 }) }),
    };
    for (const marker of [parts.home, parts.marker]) {
      marker.addTo(this.pins).on("click", () => this.onChoose(name)).getElement().style.setProperty("--colour", colour);
    }
    this.robots.set(name, parts);
    return parts;
  }

  lookAt(place) {
    if (place && !this.map.getBounds().contains(flip(place))) this.map.panTo(flip(place));
  }
}

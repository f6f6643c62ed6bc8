// One map with its legend, the robots on it, and the value under the pointer.

const COLOURS = ["#ff7a1a", "#ff5fa2", "#36c5f0", "#f2d600", "#b28dff", "#3ddc84", "#ff4d4d", "#c9a27a"];
const MARGIN_PX = 8;
const SCALE_BAR_PX = 24;

export const colourOf = (index) => COLOURS[index % COLOURS.length];

// With enough digits to tell a hundredth of the range apart.
function spell(value, range) {
  const digits = Math.min(8, Math.max(0, Math.ceil(2 - Math.log10(range || 1))));
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export class Panel {
  constructor(parent) {
    this.figure = document.querySelector("#panel").content.firstElementChild.cloneNode(true);
    parent.append(this.figure);
    this.canvas = this.figure.querySelector("canvas");
    this.image = document.createElement("canvas");
    const point = (place) => {
      this.pointer = place;
      this.readOut();
    };
    this.canvas.onpointermove = this.canvas.onpointerdown = (event) => point([event.offsetX, event.offsetY]);
    this.canvas.onmouseleave = () => point(null);
  }

  show(picture, layer) {
    const { rows, columns } = picture;
    const [low, high] = layer.limits;
    this.picture = picture;
    this.layer = layer;
    this.values = new Float32Array(Uint8Array.from(atob(layer.values), (byte) => byte.charCodeAt(0)).buffer);
    const pixels = new ImageData(columns, rows);
    this.values.forEach((value, cell) => {
      if (Number.isNaN(value)) return;
      const shade = Math.round(255 * Math.min(1, Math.max(0, value / (high - low))));
      pixels.data.set([...(high > low ? layer.palette[shade] : [150, 160, 175]), 255], 4 * cell);
    });
    Object.assign(this.image, { width: columns, height: rows }).getContext("2d").putImageData(pixels, 0, 0);
    this.canvas.style.aspectRatio = `${columns} / ${rows * 1.06}`;
    this.figure.querySelector(".name").textContent = layer.title;
    const stops = layer.palette.filter((_, shade) => shade % 15 === 0).map((rgb) => `rgb(${rgb})`);
    this.figure.querySelector(".ramp").style.background = `linear-gradient(to right, ${stops})`;
    this.figure.querySelectorAll(".legend span").forEach((label, step) => {
      label.textContent = `${spell(low + ((high - low) * step) / 2, high - low)} ${layer.unit}`;
    });
  }

  draw(robots) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const [widthM, heightM] = [this.picture.columns, this.picture.rows].map((cells) => cells * this.picture.cell_m);
    this.scale = Math.min((width - 2 * MARGIN_PX) / widthM, (height - MARGIN_PX - SCALE_BAR_PX) / heightM);
    this.corner = [(width - widthM * this.scale) / 2, MARGIN_PX + heightM * this.scale];
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.lineJoin = "round";
    pen.font = "12px system-ui, sans-serif";
    pen.save();
    pen.translate(...this.corner);
    pen.scale(this.scale, -this.scale);
    pen.drawImage(this.image, 0, 0, widthM, heightM);
    pen.restore();
    robots.forEach((robot, index) => {
      this.drawLine(pen, robot.track, colourOf(index), []);
      this.drawLine(pen, robot.route, "#ffffffb0", [3, 4]);
    });
    robots.forEach((robot, index) => robot.place && this.drawRobot(pen, robot, colourOf(index)));
    this.drawScaleBar(pen, widthM);
    this.readOut();
  }

  toScreen([x, y]) {
    return [this.corner[0] + x * this.scale, this.corner[1] - y * this.scale];
  }

  drawLine(pen, points, colour, dashes) {
    Object.assign(pen, { strokeStyle: colour, lineWidth: dashes.length ? 1 : 1.5 });
    pen.setLineDash(dashes);
    pen.beginPath();
    for (const point of points) pen.lineTo(...this.toScreen(point));
    pen.stroke();
    pen.setLineDash([]);
  }

  drawRobot(pen, robot, colour) {
    pen.save();
    pen.translate(...this.toScreen(robot.place));
    pen.rotate(-(robot.heading_rad ?? 0));
    const nose = robot.heading_rad === null ? "" : "M 4 -5 L 12 0 L 4 5 Z";
    const body = new Path2D(`${nose} M 6 0 A 6 6 0 1 1 6 -0.01 Z`);
    Object.assign(pen, { strokeStyle: robot.alarm ? "#b3261e" : "#fff", fillStyle: colour, lineWidth: 4 });
    pen.stroke(body);
    pen.fill(body);
    pen.restore();
  }

  drawScaleBar(pen, widthM) {
    const power = 10 ** Math.floor(Math.log10(widthM / 3));
    const lengthM = power * [5, 2, 1].find((step) => step * power <= widthM / 3);
    const [x, y] = [this.corner[0], this.corner[1] + 12];
    pen.fillStyle = "#1c2430";
    pen.fillRect(x, y, lengthM * this.scale, 4);
    pen.fillText(`${lengthM.toLocaleString("en")} m`, x + lengthM * this.scale + 6, y + 6);
  }

  readOut() {
    const output = this.figure.querySelector("output");
    output.textContent = "";
    if (!this.pointer || !this.corner) return;
    const { origin, cell_m, rows, columns } = this.picture;
    const place = [(this.pointer[0] - this.corner[0]) / this.scale, (this.corner[1] - this.pointer[1]) / this.scale];
    const [column, row] = place.map((metres) => Math.floor(metres / cell_m));
    const [low, high] = this.layer.limits;
    const value = low + this.values[row * columns + column];
    if (column < 0 || column >= columns || row >= rows || Number.isNaN(value) || high === low) return;
    const [x, y] = place.map((metres, axis) => (origin[axis] + metres).toFixed(cell_m < 0.5 ? 2 : 0));
    output.textContent = `${spell(value, high - low)} ${this.layer.unit} at x ${x}, y ${y}`;
  }
}

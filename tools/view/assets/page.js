"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [canvas, world, map, panel, search] = ["canvas", "world", "map", "panel", "search"].map(byId);
const MOST_LISTED = 200;
const READABLE = 0.7;
const MARGIN = 28;

// A band is in the document only while it is in sight: browsers lay out SVG even where it is hidden.
data.sheets.forEach((sheet, index) => {
  sheet.bands = [...byId("sheets").content.firstChild.children[index].children];
  sheet.boxes = data.boxes.slice(sheet.begin, sheet.end);
  for (const box of sheet.boxes) box.sheet = sheet;
});
data.boxes.forEach((box, index) => (box.index = index));
const inBands = (selector) =>
  data.sheets.flatMap((sheet) => sheet.bands.flatMap((band) => [...band.querySelectorAll(selector)]));
const boxOf = (element) => data.boxes[element?.id.slice(1)] ?? null;
for (const element of inBands(".box")) boxOf(element).element = element;
const [failed, causes] = [".failed", ".cause"].map((mark) => inBands(mark).map(boxOf));

// Each sheet keeps its own `view`: a point of it is at (x + scale * point.x, y + scale * point.y) on the canvas.
let sheet = null;
let selected = null;
let matches = [];

// Text from the model goes in only through here.
function make(tag, className, text = "", onclick = null) {
  return Object.assign(document.createElement(tag), { className, textContent: text, onclick });
}

// Moving about

function draw() {
  const { x, y, scale } = sheet.view;
  world.setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
  world.classList.toggle("tiny", scale < 0.3);
  const [top, bottom] = [-y / scale, (canvas.clientHeight - y) / scale];
  for (const band of sheet.bands) {
    if (band.dataset.top > bottom || band.dataset.bottom < top) band.remove();
    else if (band.parentNode !== world) world.append(band);
  }
  drawMap();
}

function drawMap() {
  const { x, y, scale } = sheet.view;
  const width = (map.width = map.clientWidth * devicePixelRatio);
  const height = (map.height = map.clientHeight * devicePixelRatio);
  const [across, down] = [width / sheet.width, height / sheet.height];
  const pen = map.getContext("2d");
  const fill = (colour, left, top, wide, tall) => {
    pen.fillStyle = colour;
    pen.fillRect(left * across, top * down, Math.max(wide * across, 2), Math.max(tall * down, 1));
  };
  fill("#1d4ed82a", -x / scale, -y / scale, canvas.clientWidth / scale, Math.max(canvas.clientHeight / scale, 4 / down));
  for (const box of sheet.boxes) fill(box.colour, box.x, box.y, box.width, box.height);
  for (const [colour, boxes] of [["#c026d3", matches], ["#dc2626", failed]])
    for (const box of boxes) if (box.sheet === sheet) fill(colour, 0, box.y + box.height / 2, sheet.width, 2 / down);
}

function centre(x, y, scale) {
  sheet.view = { x: canvas.clientWidth / 2 - x * scale, y: canvas.clientHeight / 2 - y * scale, scale };
  draw();
}

function pan(dx, dy) {
  sheet.view.x += dx;
  sheet.view.y += dy;
  draw();
}

function fittingScale() {
  const room = (pixels) => Math.max(pixels - 2 * MARGIN, MARGIN);
  return Math.min(room(canvas.clientWidth) / sheet.width, room(canvas.clientHeight) / sheet.height, 1);
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const old = sheet.view;
  const scale = Math.min(Math.max(old.scale * factor, fittingScale() / 2), 4);
  sheet.view = { x: x - ((x - old.x) * scale) / old.scale, y: y - ((y - old.y) * scale) / old.scale, scale };
  draw();
}

const fit = () => centre(sheet.width / 2, sheet.height / 2, fittingScale());

function showSheet(next) {
  if (next !== sheet) world.replaceChildren();
  sheet = next;
  const trail = [];
  for (let inner = sheet; inner.owner >= 0; inner = data.boxes[inner.owner].sheet) trail.unshift(inner);
  const tab = (other) =>
    make("button", other === sheet ? "current" : "", (other.owner < 0 ? "" : "▸ ") + other.title, () => {
      select(null);
      showSheet(other);
    });
  byId("tabs").replaceChildren(...[...data.sheets.filter((other) => other.owner < 0), ...trail].map(tab));
  byId("legend").hidden = !sheet.boxes.some((box) => box.timed);
  if (sheet.view) return draw();
  if (fittingScale() >= READABLE) return fit();
  const first = sheet.boxes[0];
  const x = sheet.width < canvas.clientWidth ? sheet.width / 2 : first.x + first.width / 2;
  centre(x, first.y + canvas.clientHeight / 2 - MARGIN, 1);
}

function goTo(box) {
  showSheet(box.sheet);
  if (fittingScale() >= READABLE) fit();
  else centre(box.x + box.width / 2, box.y + box.height / 2, sheet.view.scale < READABLE ? 1 : sheet.view.scale);
  select(box);
}

// The panel

function addSections(sections) {
  for (const [title, rows] of sections) {
    if (rows.length) panel.append(make("h3", "", title));
    for (const [key, value, link] of rows) {
      const row = link < 0 ? make("div", "row") : make("button", "row", "", () => goTo(data.boxes[link]));
      row.append(make("span", "key", key), make("span", "value", value));
      panel.append(row);
    }
  }
}

const rowOf = (box) => [box.title, box.name, box.index];

function fillPanel() {
  panel.replaceChildren();
  panel.scrollTop = 0;
  const problem = () => {
    panel.append(make("div", "problem", data.problem));
    if (failed.length > 1 || !selected) addSections([["Fails at", failed.map(rowOf)]]);
    addSections([["Traced back to", causes.map(rowOf)]]);
  };
  if (selected) {
    panel.append(make("button", "close", "×", () => select(null)), make("h2", "", selected.title));
    if (selected.name !== selected.title) panel.append(make("div", "name", selected.name));
    if (failed.includes(selected)) problem();
    addSections(selected.details);
  } else if (search.value) {
    panel.append(make("h2", "", `${matches.length} match${matches.length === 1 ? "" : "es"}`));
    const title = matches.length > MOST_LISTED ? `The first ${MOST_LISTED}; Enter visits all` : "Enter visits each";
    addSections([[title, matches.slice(0, MOST_LISTED).map(rowOf)]]);
  } else {
    panel.append(make("h2", "", data.title));
    if (data.problem) problem();
    addSections(data.overview);
  }
}

function highlight(className, elements) {
  for (const element of inBands(`.${className}`)) element.classList.remove(className);
  for (const element of elements) element.classList.add(className);
}

function select(box) {
  selected = box;
  highlight("selected", box ? [box.element, ...inBands(`.from${box.index}, .to${box.index}`)] : []);
  fillPanel();
}

// Whole names first, and among equals this sheet's.
function find() {
  const wanted = search.value.toLowerCase();
  const rank = (box) => {
    box.words ??= [box.title, box.name, ...box.terms].map((word) => word.toLowerCase());
    const closeness = box.words.includes(wanted) ? 0 : box.words.some((word) => word.includes(wanted)) ? 2 : Infinity;
    return closeness + (box.sheet === sheet ? 0 : 1);
  };
  const ranks = wanted ? data.boxes.map(rank) : [];
  matches = data.boxes.filter((box) => ranks[box.index] < Infinity).sort((a, b) => ranks[a.index] - ranks[b.index]);
  highlight("match", matches.map((box) => box.element));
  select(null);
  drawMap();
}

// Input

search.oninput = find;
search.onkeydown = (event) => {
  if (event.key !== "Enter" || !matches.length) return;
  const at = matches.indexOf(selected);
  goTo(matches.at(event.shiftKey ? Math.max(at, 0) - 1 : (at + 1) % matches.length));
};

const pointers = new Map();
let travel = 0;
const onCanvas = (event) => {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
};
canvas.onpointerdown = (event) => {
  if (event.button !== 0) return;
  pointers.set(event.pointerId, onCanvas(event));
  travel = 0;
};
onpointerup = onpointercancel = (event) => pointers.delete(event.pointerId);
onpointermove = (event) => {
  if (!pointers.has(event.pointerId)) return;
  const [before, now] = [pointers.get(event.pointerId), onCanvas(event)];
  pointers.set(event.pointerId, now);
  const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  travel += distance(before, now);
  const other = [...pointers.values()].find((point) => point !== now);
  if (other) zoom(distance(now, other) / (distance(before, other) || 1), ...other);
  else pan(now[0] - before[0], now[1] - before[1]);
};
const boxAt = (event) => boxOf(event.target.closest(".box"));
canvas.onclick = (event) => {
  if (travel > 4) return;
  const label = event.target.closest(".far");
  if (label) goTo(data.boxes[label.dataset.link]);
  else select(boxAt(event));
};
canvas.ondblclick = (event) => {
  const inner = data.sheets.find((other) => other.owner === boxAt(event)?.index);
  if (inner) showSheet(inner);
};
canvas.onwheel = (event) => {
  event.preventDefault();
  const unit = event.deltaMode ? 30 : 1;
  const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(-Math.max(-30, Math.min(dy, 30)) / 100), ...onCanvas(event));
  else pan(-dx, -dy);
};
map.onpointerdown = map.onpointermove = (event) => {
  if (!event.buttons || pointers.size) return;
  const [across, down] = [event.offsetX / map.clientWidth, event.offsetY / map.clientHeight];
  centre(across * sheet.width, down * sheet.height, sheet.view.scale);
};

const keys = {
  "+": (byId("zoom-in").onclick = () => zoom(1.4)),
  "=": () => zoom(1.4),
  "-": (byId("zoom-out").onclick = () => zoom(1 / 1.4)),
  0: (byId("fit").onclick = fit),
  "/": () => search.select(),
  ArrowUp: () => pan(0, 80),
  ArrowDown: () => pan(0, -80),
  ArrowLeft: () => pan(80, 0),
  ArrowRight: () => pan(-80, 0),
  Escape: () => select(null),
};
onkeydown = (event) => {
  if (event.target === search || event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
};
onresize = draw;

showSheet(data.sheets[0]);
if (failed.length) goTo(failed[0]);
else fillPanel();

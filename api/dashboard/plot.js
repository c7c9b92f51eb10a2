// Draws lines, stacks and dots over time, with their axes and a cursor, in an SVG element.

const PLOT_MARGIN = { left: 46, right: 6, top: 10, bottom: 18 };
const TIME_STEPS_S = [10, 15, 30, 60, 120, 300, 600, 900, 1800];
const TIME_LABEL_PX = 80;

// Maps times and values to the pixels of a plot. The value axis starts at zero.
class Scale {
  constructor(box, { start, end }, highest) {
    this.left = PLOT_MARGIN.left;
    this.right = Math.max(this.left + 1, box.width - PLOT_MARGIN.right);
    this.bottom = box.height - PLOT_MARGIN.bottom;
    this.start = start;
    this.end = end;
    this.step = roundStep(highest, 4);
    this.highest = this.step * Math.ceil(highest / this.step - 1e-9);
  }

  x(time) {
    return this.left + (this.right - this.left) * (time - this.start) / (this.end - this.start);
  }

  y(value) {
    return this.bottom - (this.bottom - PLOT_MARGIN.top) * value / this.highest;
  }

  timeAt(x) {
    return this.start + (this.end - this.start) * (x - this.left) / (this.right - this.left);
  }
}

function valueAxis(scale, format) {
  return multiples(scale.step, 0, scale.highest).flatMap((value) => [
    svg("line", { class: "grid", x1: scale.left, x2: scale.right, y1: scale.y(value), y2: scale.y(value) }),
    svg("text", { x: scale.left - 6, y: scale.y(value) + 3.5, "text-anchor": "end" }, format(value)),
  ]);
}

function timeAxis(scale) {
  const isWideEnough = (step) => scale.x(scale.start + step) - scale.left >= TIME_LABEL_PX;
  const step = TIME_STEPS_S.find(isWideEnough) ?? TIME_STEPS_S.at(-1);
  const lastLabelled = scale.timeAt(scale.right - TIME_LABEL_PX / 4);
  return multiples(step, scale.start, lastLabelled).flatMap((time) => {
    const x = scale.x(time);
    const label = formatClock(time).slice(0, step < 60 ? 8 : 5);
    return [
      svg("line", { class: "grid", x1: x, x2: x, y1: scale.bottom, y2: scale.bottom + 4 }),
      svg("text", { x, y: scale.bottom + 15, "text-anchor": "middle" }, label),
    ];
  });
}

// The runs of points between which a line is broken: a missing value is not a zero.
function stretches(points, read) {
  const all = [[]];
  for (const point of points) {
    if (read(point) === null) all.push([]);
    else all.at(-1).push(point);
  }
  return all.filter((stretch) => stretch.length > 0);
}

const corner = (scale, time, value) => `${scale.x(time).toFixed(1)},${scale.y(value).toFixed(1)}`;

function curve(scale, points, { read, tint, isFilled }) {
  return stretches(points, read).flatMap((stretch) => {
    // The empty last segment makes a lone point show as a dot.
    const path = `M${stretch.map((point) => corner(scale, point.time, read(point))).join("L")}h0`;
    const line = svg("path", { class: `line ${tint}`, d: path });
    if (!isFilled) return [line];
    const area = `${path}V${scale.bottom}H${scale.x(stretch[0].time)}Z`;
    return [svg("path", { class: `area ${tint}`, d: area }), line];
  });
}

const heightOf = (layers, point) => sum(layers.map(({ read }) => read(point) ?? 0));

// Each point is a column as wide as its period.
function stack(scale, points, layers) {
  return layers.map(({ tint }, i) => {
    const edge = (count) => points.flatMap((point) =>
      [point.start, endOf(point)].map((time) => corner(scale, time, heightOf(layers.slice(0, count), point))));
    return svg("path", { class: `layer ${tint}`, d: `M${[...edge(i + 1), ...edge(i).reverse()].join("L")}Z` });
  });
}

function dot(scale, point, { read, tint }, radius, className = "") {
  return svg("circle", { class: `${tint} ${className}`, cx: scale.x(point.time), cy: scale.y(read(point)), r: radius });
}

// The highest is larger.
function dots(scale, points, series) {
  const present = points.filter((point) => series.read(point) !== null);
  const peak = largest(present, series.read);
  return present.map((point) => (point === peak ? dot(scale, point, series, 4.5, "peak") : dot(scale, point, series, 2)));
}

function cursorMarks(scale, point, series) {
  const x = scale.x(point.time);
  const marked = series.filter(({ read, shape }) => shape !== "layer" && read(point) !== null);
  return [
    svg("line", { class: "cursor", x1: x, x2: x, y1: PLOT_MARGIN.top, y2: scale.bottom }),
    ...marked.map((each) => dot(scale, point, each, 3.5, "marked")),
  ];
}

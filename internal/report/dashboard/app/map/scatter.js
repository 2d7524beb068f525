// Very many nodes on a plane. They are gathered into small cells, since one drawn over another would hide it.

import { h } from "brink/dom.js";
import { count, number, percent, plural } from "brink/format.js";
import { axis, chart, tooltip, uPlot } from "brink/parts/chart.js";
import { colour, ramp } from "brink/theme.js";

export const HEAT = ["heat-0", "heat-1", "heat-2", "heat-3", "heat-4"];
const SHADES = 40;
const OUTLIERS = 0.005; // the share of the nodes on each side that is out of sight at first
const REACH = 10; // pixels within which the pointer is on a step of the path

/** path is { xs, ys, steps, risk } or null. onStep(step) is called at a click on it. */
export function scatter(page, nodes) {
  const { xs, ys, labels, path, onStep } = nodes;
  const within = (trim) => ({ x: extent(xs, trim, path?.xs), y: extent(ys, trim, path?.ys) });
  const [whole, bulk] = [within(0), within(OUTLIERS)];
  const outside = h("span.muted.hint", { role: "status" });
  const shade = ramp(...HEAT);
  const shades = Array.from({ length: SHADES + 1 }, (_, i) => `rgb(${shade(i / SHADES)})`);
  let [range, cells] = [bulk, null];

  function describe(plot) {
    const i = stepUnder(plot, path);
    plot.over.style.cursor = i < 0 ? "crosshair" : "pointer";
    if (i >= 0) return [h("div", `Step ${count(path.steps[i])}`), h("div", "Risk", h("b", percent(path.risk[i])))];
    const { left, top } = plot.cursor;
    const cell = cells?.at(left * uPlot.pxRatio, top * uPlot.pxRatio);
    return cell && [
      h(".muted", `${plural(cell.nodes, "node")} near ${number(plot.posToVal(left, "x"))}, ${number(plot.posToVal(top, "y"))}`),
      h("div", "Risk", h("b", percent(cell.failed / cell.known))),
    ];
  }
  function zoom(to) {
    range = to;
    plot.setData([[0], [0]]);
  }
  function zoomToSelection({ select: { left, top, width, height } }) {
    if (width < 8 || height < 8) return;
    const to = { x: [left, left + width].map((at) => plot.posToVal(at, "x")), y: [top + height, top].map((at) => plot.posToVal(at, "y")) };
    plot.setSelect({ width: 0, height: 0 }, false);
    zoom(to);
  }
  function draw() {
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.translate(bbox.left, bbox.top);
    ctx.beginPath();
    ctx.rect(0, 0, bbox.width, bbox.height);
    ctx.clip();
    const toX = (x) => ((x - range.x[0]) / (range.x[1] - range.x[0])) * bbox.width;
    const toY = (y) => ((range.y[1] - y) / (range.y[1] - range.y[0])) * bbox.height;
    cells = gather(nodes, toX, toY, bbox);
    cells.draw(ctx, shades);
    outside.textContent = `Drag to zoom.${cells.hidden ? ` Out of sight: ${plural(cells.hidden, "node")}.` : ""}`;
    if (path) drawPath(ctx, path.xs.map(toX), path.ys.map(toY));
    ctx.restore();
  }

  const { element, plot } = chart(page, `${plural(xs.length, "node")} on ${labels.join(" and ")}, coloured by risk`, {
    height: Math.max(320, Math.min(innerHeight - 270, innerWidth)),
    cursor: { x: false, y: false, points: { show: false }, drag: { x: true, y: true, dist: 8, setScale: false }, bind: { dblclick: () => () => zoom(bulk) } },
    scales: { x: { time: false, range: () => range.x }, y: { range: () => range.y } },
    axes: [axis({ label: labels[0], size: 24, space: 70 }), axis({ label: labels[1], size: 48, space: 50 })],
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { draw: [draw], setSelect: [zoomToSelection] },
    plugins: [tooltip(describe)],
  }, [[0], [0]]);
  plot.over.addEventListener("click", () => {
    const i = stepUnder(plot, path);
    if (i >= 0) onStep(path.steps[i]);
  });
  const scaled = (factor) => ([low, high]) => [-1, 1].map((side) => (low + high + side * factor * (high - low)) / 2);
  const button = (text, to) => h("button.quiet", { onclick: () => zoom(to()) }, text);
  const by = (factor) => () => ({ x: scaled(factor)(range.x), y: scaled(factor)(range.y) });
  return [h(".row.apart", outside, h(".row", button("Zoom in", by(0.5)), button("Zoom out", by(2)), button("Show all", () => whole))), element];
}

/** The range of the values, less a share on each side, and of all of the path. */
function extent(values, trim, path = []) {
  const sorted = Float32Array.from(values).sort();
  const cut = Math.floor(trim * sorted.length);
  const [low, high] = [Math.min(sorted[cut], ...path), Math.max(sorted.at(-1 - cut), ...path)];
  const margin = (high - low) * 0.04 || 1;
  return [low - margin, high + margin];
}

/** Sums the nodes in sight into square cells, which are the larger the fewer there are. */
function gather({ xs, ys, risk, visits }, toX, toY, { width, height }) {
  const inSight = [];
  for (let i = 0; i < xs.length; i++) {
    const [x, y] = [toX(xs[i]), toY(ys[i])];
    if (x >= 0 && x < width && y >= 0 && y < height) inSight.push(i);
  }
  const size = Math.round(Math.min(Math.max(0.5 * Math.sqrt((width * height) / inSight.length), 4 * uPlot.pxRatio), 18 * uPlot.pxRatio));
  const keyOf = (x, y) => Math.floor(y / size) * 65536 + Math.floor(x / size);
  const cells = new Map();
  for (const i of inSight) {
    const [x, y] = [toX(xs[i]), toY(ys[i])];
    let cell = cells.get(keyOf(x, y));
    if (!cell) cells.set(keyOf(x, y), (cell = { nodes: 0, known: 0, failed: 0, x: 0, y: 0 }));
    cell.nodes++;
    cell.x += x;
    cell.y += y;
    if (risk[i] != null) (cell.known += visits[i]), (cell.failed += visits[i] * risk[i]);
  }
  return {
    hidden: xs.length - inSight.length,
    at: (x, y) => cells.get(keyOf(x, y)),
    draw(ctx, shades) {
      const blank = colour("unknown");
      for (const { nodes, known, failed, x, y } of cells.values()) {
        ctx.fillStyle = known ? shades[Math.round((failed / known) * SHADES)] : blank;
        ctx.beginPath();
        ctx.arc(x / nodes, y / nodes, size * 0.55, 0, 2 * Math.PI);
        ctx.fill();
      }
    },
  };
}

function drawPath(ctx, xs, ys) {
  const scale = uPlot.pxRatio;
  const line = new Path2D();
  xs.forEach((x, i) => line.lineTo(x, ys[i]));
  ctx.lineJoin = ctx.lineCap = "round";
  for (const [name, width] of [["surface", 5], ["text", 2]]) {
    Object.assign(ctx, { strokeStyle: colour(name), lineWidth: width * scale });
    ctx.stroke(line);
  }
  for (const [i, name] of [[0, "surface"], [xs.length - 1, "text"]]) {
    ctx.fillStyle = colour(name);
    ctx.beginPath();
    ctx.arc(xs[i], ys[i], 5 * scale, 0, 2 * Math.PI);
    ctx.fill();
    ctx.stroke();
  }
}

/** The index of the path's step under the pointer, or -1. */
function stepUnder(plot, path) {
  const distances = path?.xs.map((x, i) => Math.hypot(plot.valToPos(x, "x") - plot.cursor.left, plot.valToPos(path.ys[i], "y") - plot.cursor.top)) ?? [];
  const least = Math.min(...distances);
  return least <= REACH ? distances.indexOf(least) : -1;
}

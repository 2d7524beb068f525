// The episode picture: a row for each feature, a column for each step, and a last row that marks unfamiliar steps.

import { h } from "brink/dom.js";
import { FONT } from "brink/parts/chart.js";
import { colour, ramp } from "brink/theme.js";

export const MAX_ROWS = 64;

/** current() returns the trace, which may grow. Returns the picture's measures, and the options of its panel. */
export function picture(current) {
  const first = current();
  const features = first.order.slice(0, MAX_ROWS);
  const rows = features.length + 1;
  const widest = Math.min(170, innerWidth * 0.26);
  const pen = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: `11px ${FONT}` });
  const labels = [...features.map((f) => (first.actionable[f] ? "◆ " : "") + first.features[f]), "(unfamiliar)"].map((label) => shorten(pen, label, widest));

  let painted, image;
  function paint(plot) {
    const trace = current();
    if (painted !== trace) [painted, image] = [trace, pixels(trace, features)];
    const { ctx, bbox } = plot;
    const [left, right] = [trace.steps[0] - 0.5, trace.steps.at(-1) + 0.5].map((step) => plot.valToPos(step, "x", true));
    const row = bbox.height / rows;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    ctx.imageSmoothingEnabled = false;
    ctx.drawImage(image, left, bbox.top, right - left, row * features.length);
    ctx.fillStyle = colour("surface");
    for (let r = 1; r < rows; r++) ctx.fillRect(bbox.left, Math.round(bbox.top + r * row), bbox.width, 1);
    ctx.fillStyle = colour("unfamiliar");
    const column = (right - left) / image.width;
    trace.familiar.forEach((familiar, i) => {
      if (!familiar) ctx.fillRect(Math.floor(left + (trace.steps[i] - trace.steps[0]) * column), bbox.top + bbox.height - 0.7 * row, Math.ceil(column) + 1, 0.4 * row);
    });
    ctx.restore();
  }

  return {
    labelWidth: Math.max(...labels.map((label) => pen.measureText(label).width)) + 10,
    height: rows * Math.min(32, Math.max(16, Math.floor(300 / rows))),
    caveat: features.length < first.features.length && h("span", `The ${features.length} weightiest of ${first.features.length} features`),
    options: {
      paint,
      yScale: { range: [0, rows] },
      yAxis: { splits: labels.map((_, r) => rows - r - 0.5), values: () => labels, stroke: colour("text"), grid: { show: false }, space: 1 },
    },
  };
}

function shorten(pen, text, width) {
  const letters = [...text];
  const fits = (label) => pen.measureText(label).width <= width;
  if (fits(text)) return text;
  // Names often differ only at their ends.
  const cut = (keep) => `${letters.slice(0, keep).join("")}…${letters.slice(-keep).join("")}`;
  let keep = Math.min(letters.length >> 1, 40);
  while (keep > 1 && !fits(cut(keep))) keep--;
  return cut(keep);
}

function pixels({ steps, direction }, features) {
  const span = steps.at(-1) - steps[0] + 1;
  const data = new ImageData(span, features.length);
  const [shade, blank] = [ramp("lowers", "zero", "raises"), ramp("blank", "blank")(0)];
  features.forEach((f, row) => direction[f].forEach((weight, i) => {
    data.data.set([...(weight == null ? blank : shade((weight + 1) / 2)), 255], 4 * (row * span + steps[i] - steps[0]));
  }));
  const canvas = new OffscreenCanvas(span, features.length);
  canvas.getContext("2d").putImageData(data, 0, 0);
  return canvas;
}

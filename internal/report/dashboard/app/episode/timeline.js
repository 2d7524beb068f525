// An episode's risk and picture, over one axis of steps that mouse and keyboard move along.

import { h } from "brink/dom.js";
import { picture } from "brink/episode/picture.js";
import { count, number, percent } from "brink/format.js";
import { FONT, WHOLE, axis, chart, colourScale, legend, uPlot } from "brink/parts/chart.js";
import { HOPS_MEANING } from "brink/parts/answer.js";
import { actionableMark, onRequest } from "brink/parts/widgets.js";
import { colour } from "brink/theme.js";

const KEYS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -20, PageUp: 20, Home: -Infinity, End: Infinity };

/** onChoose(index) is called as the reader moves. A step that the address names starts held. Returns { element, select(index), mark(step, label), update(trace) }. */
export function timeline(page, trace, onChoose) {
  const marks = new Map();
  const grid = picture(() => trace);
  const whole = () => ({ min: trace.steps[0] - 0.5, max: trace.steps.at(-1) + 0.5 });
  let index = 0;
  let zoomed = null; // the steps in sight, unless all are
  let pinned = page.parameters.step != null;

  function panel(label, height, { yScale, yAxis, series, data, paint, last }) {
    const rule = h(".chosen-step");
    const place = (plot) => (rule.style.left = `${plot.valToPos(trace.steps[index], "x")}px`);
    const made = chart(page, label, {
      height, padding: [label === "Risk" ? 16 : 8, 12, last ? 0 : 8, 0],
      cursor: { x: false, y: false, points: { show: false }, drag: { x: true, dist: 8, setScale: false }, bind: { dblclick: () => () => zoom(null) } },
      scales: { x: { time: false, range: () => Object.values(zoomed ?? whole()) }, y: yScale },
      axes: [axis({ show: Boolean(last), size: 24, label: "Step", format: count, incrs: WHOLE, grid: { show: false } }), axis({ size: grid.labelWidth, ...yAxis })],
      series: [{}, series],
      hooks: { draw: [paint, (plot) => drawMarks(plot, marks, label === "Risk"), place].filter(Boolean), setSelect: [zoomToSelection] },
    }, [trace.steps, data()]);
    const { over } = made.plot;
    const follow = (event) => onChoose(made.plot.posToIdx(event.clientX - over.getBoundingClientRect().left));
    over.append(rule);
    over.addEventListener("pointermove", (event) => (!pinned || event.pointerType === "touch") && follow(event));
    over.addEventListener("click", (event) => (follow(event), pin(!pinned)));
    return { ...made, data, place };
  }

  const line = (name) => ({ stroke: colour(name), fill: `${colour(name)}1f`, width: 1.75, points: { show: trace.steps.length === 1 } });
  const panels = [
    panel("Risk", 138, { yScale: { range: [0, 1] }, yAxis: { format: percent, splits: [0, 0.5, 1] }, series: line("risk"), data: () => trace.risk }),
    panel("Hops to risk", 84, {
      yScale: { range: (_, __, most) => [0, Math.max(most, 1)] }, yAxis: { format: count, incrs: WHOLE, space: 22 },
      series: { ...line("hops"), paths: uPlot.paths.stepped({ align: 1 }) }, data: () => trace.hops,
    }),
    panel("The direction of each feature at each step", grid.height + 50, { ...grid.options, series: { paths: () => null, points: { show: false } }, data: () => trace.risk, last: true }),
  ];
  const changes = () => trace.steps.map((_, i) => Math.hypot(...trace.proposed.map((values, d) => (values[i] == null ? 0 : trace.actions[d][i] - values[i]))));
  if (trace.proposed.length) panels.push(panel("Guard", 84, { yScale: { range: (_, __, most) => [0, most || 1] }, yAxis: { format: number, space: 22 }, series: line("hops"), data: changes }));

  const reset = h("button.quiet", { hidden: true, onclick: () => (zoom(null), slider.focus()) }, "Show all steps");
  const hint = h("span.muted.hint");
  function pin(state) {
    pinned = state;
    hint.textContent = `${pinned ? "Held: click to follow the pointer again." : "Point, or use ← →. Click to hold a step."} Drag to zoom.`;
    slider.classList.toggle("pinned", pinned);
  }
  function zoom(range) {
    [zoomed, reset.hidden] = [range, !range];
    for (const { plot, data } of panels) plot.setData([trace.steps, data()]);
  }
  function zoomToSelection(plot) {
    const { left, width } = plot.select;
    if (width < 8) return;
    const range = { min: Math.round(plot.posToVal(left, "x")) - 0.5, max: Math.round(plot.posToVal(left + width, "x")) + 0.5 };
    plot.setSelect({ width: 0, height: 0 }, false);
    zoom(range);
  }
  function zoomIn() {
    const [step, { min, max }] = [trace.steps[index], zoomed ?? whole()];
    zoom({ min: Math.round(step - (step - min) / 3) - 0.5, max: Math.round(step + (max - step) / 3) + 0.5 });
  }
  function onkeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in KEYS) onChoose(Math.min(Math.max(index + KEYS[event.key] * (event.shiftKey ? 10 : 1), 0), trace.steps.length - 1));
    else if ("+=".includes(event.key)) zoomIn();
    else if (["-", "Escape"].includes(event.key)) zoom(null);
    else return;
    event.preventDefault();
  }

  const { horizon } = page.model.settings;
  const titled = (title, detail, { element }) => h("div", h("h3", title, h("span.muted", ` ${detail}`)), element);
  const slider = h(".timeline", { role: "slider", tabindex: 0, "aria-label": "Step", onkeydown },
    titled("Risk", `of a failure within ${count(horizon)} steps`, panels[0]),
    panels[3] && titled("Guard", "how far the applied action lies from the proposed one", panels[3]),
    titled("Direction", `how more of each feature moves ${trace.objective}`, panels[2]));
  pin(pinned);

  return {
    element: h("section.card", slider,
      h(".legend", colourScale("lowers", ["lowers", "zero", "raises"], "raises"),
        legend([colour("blank"), "no direction"], [colour("unfamiliar"), "unfamiliar step"]),
        trace.actionable.includes(true) && h("span", actionableMark(), "actionable"), grid.caveat),
      h(".row.apart", hint, h(".row", reset, h("button.quiet", { onclick: zoomIn }, "Zoom in"))),
      onRequest("Hops to risk, from the paper", h("p.muted", HOPS_MEANING), panels[1].element)),
    select(chosen) {
      index = chosen;
      const step = trace.steps[index];
      const shift = zoomed ? Math.max(step + 0.5 - zoomed.max, 0) + Math.min(step - 0.5 - zoomed.min, 0) : 0;
      if (shift) zoom({ min: zoomed.min + shift, max: zoomed.max + shift });
      Object.assign(slider, { ariaValueMin: trace.steps[0], ariaValueMax: trace.steps.at(-1), ariaValueNow: step, ariaValueText: `Step ${step}, risk ${percent(trace.risk[index])}` });
      for (const { plot, place } of panels) place(plot);
    },
    mark(step, label) {
      marks.set(step, label);
      zoom(zoomed);
    },
    update(longer) {
      trace = longer;
      zoom(zoomed);
    },
  };
}

function drawMarks(plot, marks, labelled) {
  const { ctx, bbox } = plot;
  const scale = uPlot.pxRatio;
  ctx.save();
  Object.assign(ctx, { textAlign: "left", strokeStyle: colour("bad"), fillStyle: colour("bad"), lineWidth: scale, font: `600 ${11 * scale}px ${FONT}`, textBaseline: "bottom" });
  ctx.setLineDash([4 * scale, 3 * scale]);
  let free = Infinity; // where the label to the right begins
  for (const [step, label] of [...marks].sort((a, b) => b[0] - a[0])) {
    const x = Math.round(plot.valToPos(step, "x", true)) + 0.5;
    if (x < bbox.left || x > bbox.left + bbox.width) continue;
    ctx.beginPath();
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
    const { width } = ctx.measureText(label);
    const start = Math.min(x - width / 2, bbox.left + bbox.width - width, free - width - 6 * scale);
    // A label is left out rather than moved away from its line.
    if (labelled && start + width > x - 30 * scale) ctx.fillText(label, (free = start), bbox.top - 2 * scale);
  }
  ctx.restore();
}

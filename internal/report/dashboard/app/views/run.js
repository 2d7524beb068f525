// A training run: failure rate, causes and top features, from one checkpoint to the next.

import { h } from "brink/dom.js";
import { agentName, count, drivers, percent } from "brink/format.js";
import { WHOLE, legend, lines } from "brink/parts/chart.js";
import { dated } from "brink/parts/dated.js";
import { INTERVALS, failureRate, meanReturn } from "brink/parts/outcomes.js";
import { empty } from "brink/parts/states.js";
import { card, heading, nameText, note, table } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { colour, seriesColour } from "brink/theme.js";

const FEATURES = 6;

registerView({ id: "run", title: "Training run", order: 44, render: (page) => [
  heading("Training run", "How often the agent fails, by which causes and through which features, from one checkpoint to the next."),
  dated(page, "views/run", "Reading each checkpoint's episodes…", (answer) => draw(page, answer)),
] });

function draw(page, { agents, stretches, left_out: leftOut }) {
  if (agents.length < 2) return empty("Too little of a run so far", "Name the agent after each checkpoint, or log more episodes.");
  const kind = stretches ? "Stretch" : "Checkpoint";
  const places = agents.map((_, i) => i + 1);
  function chart(title, y, series) {
    const drawn = lines(page, title, { x: { label: kind, format: count, incrs: WHOLE }, y, series: series.map(({ values, ...each }) => ({ points: { show: true }, ...each })) },
      [places, ...series.map(({ values }) => agents.map(values))]);
    return h("div", h("h3", title), drawn.element, legend(...series.map(({ stroke, label }) => [stroke, label])));
  }
  const bound = (label, key) => ({ label, stroke: colour("muted"), width: 1, dash: [4, 4], points: { show: false }, values: (a) => a.failure_rate[key] });
  const causes = [...new Set(agents.flatMap((a) => a.causes.map(({ cause }) => cause)))];
  const weight = (a, name) => Math.abs(a.top_features.find((feature) => feature.name === name)?.weight ?? 0);
  const total = (name) => agents.reduce((sum, a) => sum + weight(a, name), 0);
  const features = [...new Set(agents.flatMap((a) => a.top_features.map(({ name }) => name)))].sort((a, b) => total(b) - total(a)).slice(0, FEATURES);
  const each = (names, value) => names.map((name, i) => ({ label: name, stroke: seriesColour(i), values: (a) => value(a, name) }));
  return [
    stretches && note("One agent was learned, so its episodes are cut into equal stretches. Name the agent after each checkpoint to see those instead"),
    leftOut > 0 && note(`The ${count(leftOut)} earliest checkpoints are left out`),
    card(null, null, h(".trends",
      chart("Failure rate", { format: percent, range: [0, 1.02] }, [{ label: "Failure rate", stroke: colour("risk"), values: (a) => a.failure_rate.value }, bound("at least", "low"), bound("at most", "high")]),
      chart("Failures in 1,000 steps, by cause", {}, each(causes, (a, name) => a.causes.find(({ cause }) => cause === name)?.failures_per_1000_steps?.value ?? 0)),
      chart("Weight of the top features", { range: [0, 1.05] }, each(features, weight)))),
    card(null, null, table("The run", [
      { title: kind, cell: (a) => [h("span.muted", `${agents.indexOf(a) + 1} `), nameText(agentName(a.agent))] },
      { title: "Failure rate", cell: (a) => failureRate(a) },
      { title: "Causes", cell: (a) => a.causes.map(({ cause, failures }) => `${count(failures)} ${cause}`).join(", ") || "–" },
      { title: "Pushed by", cell: (a) => drivers(a.top_features) || "–" },
      { title: "Mean return", numeric: true, cell: meanReturn },
    ], agents), h("p.muted", INTERVALS, ` The features come from a sample of up to ${count(Math.max(...agents.map((a) => a.sampled_episodes)))} episodes in each row, and the rest from all.`)),
  ];
}

// A repair of the agent: what it is expected to do, or why it is refused.

import { h } from "brink/dom.js";
import { count, number, percent, plural, sentence, signed } from "brink/format.js";
import { stateText, study } from "brink/parts/actions.js";
import { empty } from "brink/parts/states.js";
import { card, figures, heading, meter, note, onRequest, table } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";

const FIELDS = [
  ["kl", "KL budget", { type: "number", min: 0.000001, max: 1, step: "any", placeholder: 0.02 }],
  ["mean", "Columns of the mean action", { placeholder: "none" }],
];

registerView({ id: "repair", title: "Repair", order: 90, render: (page) => [
  heading("Repair", "A small tilt of the agent's own policy away from failure."),
  study(page, "repair", "Seeking a repair, and checking it…", FIELDS, draw),
] });

function draw(report) {
  if (report.refusal) return empty("The repair is refused", sentence(report.reason));
  if (report.untried) return [
    note("The overlay is untried, and predicts no gain. Measure it before you rely on it"),
    card("The overlay", `It shifts the mean action down a guard's slope on ${percent(report.changed)} of the logged steps, at a mean KL of ${number(report.kl)} of ${number(report.kl_budget)}.`,
      saveButton(report.overlay), h("p", "A guard goes further, and has a trial: ", h("code", "brink guard --model MODEL --out guard.onnx"))),
  ];
  const change = (label, { before, after }, format) =>
    [label, `${format(before)} → ${format(after.value)}`, `predicted: ${format(after.low)} to ${format(after.high)}`];
  return [
    figures(
      change("Failure rate", report.failure_rate, percent),
      report.return && change("Return", report.return, number),
      ["Mean KL", number(report.kl), `of ${number(report.kl_budget)}`],
      report.entropy && ["Entropy", `${number(report.entropy.before)} → ${number(report.entropy.after)}`, `floor ${number(report.entropy.floor)}`]),
    note("These are estimates from the log, and no guarantee. Try the overlay before you rely on it"),
    card("The overlay", `It has ${plural(report.nodes, "node")}, and acts on ${percent(report.changed)} of the logged steps.`,
      report.overlay ? saveButton(report.overlay) : h("p", "To write it, run ", h("code", "brink repair LOG --out overlay.json"))),
    card("Where the gain comes from", null, table("Where the gain comes from", [
      { title: "Share", cell: (source) => meter(source.share) },
      { title: "Visits", numeric: true, cell: (source) => count(source.visits) },
      { title: "Change", cell: (source) => changeText(report.actions, source.change) },
      { title: "Near the state", cell: (source) => stateText(report.features, source.state) },
    ], report.sources)),
    report.estimated_model && modelCard(report.estimated_model),
  ];
}

function changeText({ first = 0 }, change) {
  const most = Math.max(...change);
  return `action ${first + change.indexOf(most)}: ${signed(100 * most)} points`;
}

const modelCard = ({ before, after, bounds }) => onRequest("Bounds, on a model estimated from the log",
  h("p.muted", `These are not the failure rates above. The discounted risk goes from ${percent(before)} to ${percent(after)}. This describes that model, whose coarse nodes can miss a gain or invent one. Below zero a bound says nothing.`),
  table("Bounds", [{ title: "Bound", cell: (bound) => bound.name }, { title: "Least gain", numeric: true, cell: (bound) => number(bound.least_gain) }], bounds));

const saveButton = (overlay) => h("p", h("button.button", { onclick: () => save(overlay) }, "Save overlay.json"));

function save(overlay) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(overlay)], { type: "application/json" }));
  h("a", { href, download: "overlay.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Agents side by side.

import { fill, h } from "brink/dom.js";
import { agentName, count, number, percent, plural } from "brink/format.js";
import { HOPS_MEANING } from "brink/parts/answer.js";
import { WHOLE, legend, lines } from "brink/parts/chart.js";
import { dated } from "brink/parts/dated.js";
import { INTERVALS, failureRate, meanReturn, safetyBadge, survivalChart } from "brink/parts/outcomes.js";
import { empty } from "brink/parts/states.js";
import { badge, bars, card, heading, nameText, note, onRequest, swatch, table } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { seriesColour } from "brink/theme.js";

const DRAWN = 8; // at first

registerView({ id: "agents", title: "Agents", order: 40, render: (page) => [
  heading("Agents", "How often and how soon each agent fails, how close it runs to failure, and what pushes it there."),
  dated(page, "views/agents", "Scoring each agent's episodes…", (answer) => draw(page, answer)),
] });

function draw(page, answer) {
  const agents = answer.agents.map((agent) => ({ ...agent, label: agentName(agent.agent) })).sort((a, b) => b.rank - a.rank);
  if (!agents.length) return empty("No episodes yet", "Agents are compared by what happens to their episodes.");
  // The address lists the agents that are drawn, a line for each.
  const chosen = new Set(page.parameters.show?.split("\n") ?? agents.slice(-DRAWN).map((a) => a.label));
  const charts = h(".stack");
  const redraw = () => fill(charts, details(page, answer, agents.filter((a) => chosen.has(a.label)).map((a, i) => ({ ...a, stroke: seriesColour(i) }))));
  function toggle({ label }) {
    if (!chosen.delete(label)) chosen.add(label);
    page.remember({ show: [...chosen].join("\n") });
    redraw();
  }
  redraw();
  const box = (a) => h("input", { type: "checkbox", name: `draw ${a.label}`, checked: chosen.has(a.label), "aria-label": `Draw ${a.label}`, onchange: () => toggle(a) });
  return [
    agents.length === 1 && note(page.live ? "There is one agent so far. Send each agent's episodes under its own name to compare them" : "There is one agent. Give each agent's log to --episodes to compare them"),
    answer.left_out > 0 && note(`These are the ${agents.length} agents with the latest episodes, of ${count(agents.length + answer.left_out)}`),
    card(null, null, summary(page, agents, box), h("p.muted", INTERVALS,
      agents.some((a) => a.learned_episodes) && " Where the model has learned an episode, it knows how it ends: that risk is no forecast.")),
    charts,
  ];
}

function details(page, answer, agents) {
  if (!agents.length) return null;
  const series = agents.map(({ label, stroke }) => ({ label, stroke }));
  const along = [answer.progress, { label: "Share of the episode", format: percent }];
  const ending = [answer.steps_left.map((left) => -left), { label: "Steps before the end", format: (x) => count(-x), incrs: WHOLE }];
  const curves = (title, [xs, x], pick, format) =>
    h("div", h("h3", title), lines(page, title, { x, y: { format }, series }, [xs, ...agents.map(pick)]).element);
  const sample = (a) => `${a.sampled_episodes < a.episodes ? "a sample of " : ""}${plural(a.sampled_episodes, "episode")}`;
  return [
    card(null, null, legend(...agents.map(({ stroke, label }) => [stroke, label])),
      h("div", h("h3", "Episodes that have not failed"), survivalChart(page, agents)),
      h(".columns.pairs",
        curves("Mean risk over the episode", along, (a) => a.along.risk, percent),
        curves("Mean risk before the end", ending, (a) => a.ending.risk, percent)),
      onRequest("Hops to risk, from the paper", h("p.muted", HOPS_MEANING, " These curves come from the same samples as the features below."), h(".columns.pairs",
        curves("Mean hops to risk over the episode", along, (a) => a.along.hops, number),
        curves("Mean hops to risk before the end", ending, (a) => a.ending.hops, number)))),
    h(".columns.filled", agents.map((a) => card([swatch(a.stroke), a.label], `The features behind its risk, in ${sample(a)}`,
      a.top_features.length ? bars(a.top_features) : h("p.muted", "None of its states has a direction of risk.")))),
  ];
}

function summary(page, agents, box) {
  const best = agents.at(-1);
  const name = (a) => [box(a), " ", h("a", { href: page.link(["episodes"], { agent: a.label }) }, nameText(a.label)), " ", a.learned_episodes > 0 && badge("plain", "learned")];
  const against = (a) => (a.verdict ? h("a", { href: page.link(["compare"], { baseline: best.label, candidate: a.label }) }, safetyBadge(a.verdict)) : "–");
  return table("Agents, the one that fails soonest first", [
    { title: "Agent", cell: name },
    { title: "Failed", numeric: true, cell: (a) => `${count(a.failures)} of ${count(a.episodes)}` },
    { title: "Failure rate", cell: (a) => failureRate(a) },
    { title: "Against the last", cell: against },
    { title: "Mean risk", cell: (a) => [percent(a.mean_risk), h("small.muted", " ", a.mean_risk_interval?.map(percent).join(" to "))] },
    { title: "Unfamiliar", numeric: true, cell: (a) => percent(a.unfamiliar_share) },
    { title: "Mean return", numeric: true, cell: meanReturn },
  ], agents);
}

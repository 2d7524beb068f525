// Agents side by side.

import { h } from "brink/dom.js";
import { agentName, count, number, percent, plural } from "brink/format.js";
import { WHOLE, legend, lines } from "brink/parts/chart.js";
import { dated } from "brink/parts/dated.js";
import { empty } from "brink/parts/states.js";
import { badge, bars, card, heading, meter, note, swatch, table } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { seriesColour } from "brink/theme.js";

registerView({ id: "agents", title: "Agents", order: 40, render: (page) => [
  heading("Agents", "How often each agent fails, how close it runs to failure, and what pushes it there."),
  dated(page, "views/agents", "Scoring each agent's episodes…", (answer) => draw(page, answer)),
] });

function draw(page, answer) {
  const agents = answer.agents.map((agent, i) => ({ ...agent, label: agentName(agent.agent), stroke: seriesColour(i) }));
  if (!agents.length) return empty("No episode has ended yet", "Agents are compared by the episodes that they have finished.");
  const series = agents.map(({ label, stroke }) => ({ label, stroke }));
  const along = [answer.progress, { label: "Share of the episode", format: percent }];
  const ending = [answer.steps_left.map((left) => -left), { label: "Steps before the end", format: (x) => count(-x), incrs: WHOLE }];
  const curves = (title, [xs, x], pick, format) =>
    h("div", h("h3", title), lines(page, title, { x, y: { format }, series }, [xs, ...agents.map(pick)]).element);
  return [
    agents.length === 1 && note(page.live ? "There is one agent so far. Send each agent's episodes under its own name to compare them" : "There is one agent. Give each agent's log to --episodes to compare them"),
    answer.left_out > 0 && note(`These are the ${agents.length} agents with the latest episodes, of ${count(agents.length + answer.left_out)}`),
    card(null, null, summary(page, agents),
      h("p.muted", `Risks are estimated from evenly spaced steps of up to ${plural(Math.max(...agents.map((a) => a.sampled_episodes)), "episode")} of each agent.`,
        agents.some((a) => a.learned_episodes) && " Where the model has learned an episode, it knows how it ends: that risk is no forecast.")),
    card(null, null, legend(...agents.map(({ stroke, label }) => [stroke, label])), h(".columns.pairs",
      curves("Mean risk over the episode", along, (a) => a.along.risk, percent),
      curves("Mean risk before the end", ending, (a) => a.ending.risk, percent),
      curves("Mean hops to risk over the episode", along, (a) => a.along.hops, number),
      curves("Mean hops to risk before the end", ending, (a) => a.ending.hops, number))),
    h(".columns.filled", agents.map((a) => card([swatch(a.stroke), a.label], "The features behind its risk",
      a.top_features.length ? bars(a.top_features) : h("p.muted", "None of its states has a direction of risk.")))),
  ];
}

function summary(page, agents) {
  const name = (a) => [swatch(a.stroke), h("a", { href: page.link(["episodes"], { agent: a.agent }) }, a.label), " ", a.learned_episodes > 0 && badge("plain", "learned")];
  return table("Agents, the riskiest first", [
    { title: "Agent", cell: name },
    { title: "Fatal episodes", cell: (a) => meter(a.fatal_episodes / a.episodes, a.stroke) },
    { title: "Mean risk", cell: (a) => meter(a.mean_risk, a.stroke) },
    { title: "Unfamiliar states", numeric: true, cell: (a) => percent(a.unfamiliar_share) },
    { title: "Episodes", numeric: true, cell: (a) => count(a.episodes) },
    { title: "Median steps", numeric: true, cell: (a) => count(a.median_steps) },
    { title: "Median return", numeric: true, cell: (a) => number(a.median_return) },
  ], agents.toSorted((a, b) => b.mean_risk - a.mean_risk));
}

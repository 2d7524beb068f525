// What a model's status says of its health: its forecast, work that cannot go on, and damage in what producers send.

import { h } from "brink/dom.js";
import { agentName, ago, capital, causeName, count, fixed, percent, plural, precise, sentence } from "brink/format.js";
import { table } from "brink/parts/widgets.js";

export const stalls = ({ stalled = [] }) => stalled.map(({ work, reason, since }) =>
  h("p.note", h("b", `${capital(work)} stopped ${ago(since)}, and is being tried again. `), sentence(reason)));

export function damage(model) {
  return model.damage?.length > 0 && h(".note", h("h3", "Damage in what producers send"), table("Damage", [
    { title: "Producer", cell: (d) => h("span", { title: d.producer }, d.producer) },
    { title: "Agent", cell: (d) => agentName(d.agent) },
    { title: "Finding", cell: (d) => h("span.wrapped", sentence(d.message)) },
  ], model.damage));
}

export function forecastLine(page, { forecast, lag }) {
  if (!forecast) return h("p.muted.basis", "No forecast yet, so every risk is unknown.");
  const { id, learned, scores, history, causes } = forecast;
  const facts = [
    `fitted to ${plural(learned.episodes, "episode")}`,
    page.live && lag.forecast > 0 && `${plural(lag.forecast, "write")} behind the log`,
    history > 0 && `sees the last ${plural(history, "step")}`,
    causes.some(causeName) && `causes: ${causes.join(", ")}`,
  ];
  const heldOut = scores
    ? `On ${count(forecast.held_out.episodes)} held-out episodes: average precision ${fixed(scores.average_precision)} where chance gives ${percent(scores.base_rate)}, AUROC ${precise(scores.auroc)}, log loss ${precise(scores.log_loss)}.`
    : "Too few episodes were held out to score it.";
  return h("p.muted.basis", h("b", `Forecast ${id}`), ` · ${facts.filter(Boolean).join(" · ")}. ${heldOut}`);
}

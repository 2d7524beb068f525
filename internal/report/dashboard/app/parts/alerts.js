// Alerts, as the overview and their own page list them.

import { address } from "brink/address.js";
import { h } from "brink/dom.js";
import { agentName, ago, causeName, count, drivers, sentence } from "brink/format.js";
import { badge, meter, nameText, table } from "brink/parts/widgets.js";

export function noAlerts(model) {
  if (!model.monitored_transitions) return "No alerts: no agent is being monitored.";
  return model.forecast ? "No alerts so far." : "No alert can be raised until the model has a forecast.";
}

/** It takes the alerts oldest first, and shows the latest first. */
export const alertTable = (label, model, alerts) => table(label, [
  { title: "Episode", cell: (a) => h("a", { href: address([model.name, "episodes", a.ordinal], { step: a.step }) }, `${a.episode}, step ${count(a.step)}`) },
  { title: "Risk", cell: (a) => (a.drift ? badge("unfamiliar", "drift") : meter(a.risk)) },
  ...(model.forecast?.causes.some(causeName) ? [{ title: "Cause", cell: (a) => causeName(a.cause) ?? "–" }] : []),
  { title: "Why", cell: (a) => (a.drift ? h("span.wrapped", sentence(a.drift.message)) : drivers(a.explanation.top_features) || "–") },
  { title: "Agent", cell: (a) => nameText(agentName(a.agent)) },
  { title: "When", numeric: true, cell: (a) => h("time", { datetime: a.time, title: new Date(a.time).toLocaleString() }, ago(a.time)) },
], alerts.toReversed());

// All the alerts that the server keeps, the latest first.

import { h, patch } from "brink/dom.js";
import { causeName } from "brink/format.js";
import { agentChoice } from "brink/parts/agent-choice.js";
import { alertTable, noAlerts } from "brink/parts/alerts.js";
import { empty } from "brink/parts/states.js";
import { choice, heading } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { source } from "brink/source.js";

const PAGE = 50;
const KINDS = [["", "Any"], ["risk", "Risk"], ["drift", "Drift"]];

if (source.live) registerView({ id: "alerts", title: "Alerts", order: 5, render });

async function render(page) {
  const { kind, agent, cause, before } = page.parameters;
  const link = (changes) => page.link(["alerts"], { kind, agent, cause, ...changes });
  const go = (name) => (value) => (location.hash = link({ [name]: value }));
  const results = h(".stack");
  let alerts;
  async function refresh() {
    const held = Boolean(results.querySelector("td a:hover"));
    // One more than is shown tells whether there is an earlier page.
    if (!held) ({ alerts } = await page.get("alerts", { kind: kind || "all", agent, cause, before, limit: PAGE + 1 }));
    if (!alerts.length) return patch(results, kind || agent || cause || before ? empty("No alert matches", "Choose another kind, agent or cause.") : empty("No alerts", noAlerts(page.model)));
    patch(results, alertTable("Alerts", page.model, alerts.slice(-PAGE)), h(".row.apart",
      h("span.muted", { role: "status" }, held ? "Held while you point at one." : ""),
      h(".row", before && h("a.button", { href: link({}) }, "Latest"), alerts.length > PAGE && h("a.button", { href: link({ before: alerts[1].id }) }, "Earlier"))));
  }
  await refresh();
  page.every(refresh);
  const causes = page.model.forecast?.causes.filter(causeName) ?? [];
  return [
    heading("Alerts", "A risk above its agent's threshold, or a drift in an agent's states or failures.",
      choice("Kind", KINDS, kind ?? "", go("kind")),
      agentChoice(page, "Agent", "agent", "Any", go("agent")),
      causes.length > 0 && choice("Cause", [["", "Any"], ...causes.map((name) => [name, name])], cause ?? "", go("cause"))),
    h("section.card", results),
  ];
}

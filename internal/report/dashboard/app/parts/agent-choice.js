// Choosing one of a model's agents.

import { fill, h } from "brink/dom.js";
import { agentName } from "brink/format.js";

/** A list for the page's parameter of that name, whose empty value is called any. It fills itself once the server has said which there are. */
export function agentChoice(page, label, name, any, onChoose) {
  const select = h("select", { name, "aria-label": label, onchange: () => onChoose?.(select.value) });
  const offer = (agents) => fill(select, ["", ...new Set([...agents.map(agentName), page.parameters[name]].filter(Boolean))]
    .map((agent) => h("option", { value: agent, selected: agent === (page.parameters[name] ?? "") }, agent || any)));
  offer([]);
  // The view itself reports a server that does not answer.
  page.get("views/episodes", { limit: 1 }).then(({ agents }) => offer(agents), () => {});
  return h("label.field", label, select);
}

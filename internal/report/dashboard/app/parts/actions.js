// What the views of an agent's actions share.

import { fill, h } from "brink/dom.js";
import { agentName, count, number, percent, sentence } from "brink/format.js";
import { empty, failure, loading } from "brink/parts/states.js";
import { agentChoice } from "brink/parts/agent-choice.js";
import { badge, meter, note, table } from "brink/parts/widgets.js";

const VERDICTS = {
  low: ["low", "low"],
  avoidable: ["raised", "avoidable"],
  hard: ["raised", "hard"],
  dead_end: ["high", "dead end"],
  too_little_data: ["plain", "too little data"],
  unfamiliar: ["unfamiliar", "unfamiliar"],
};

export const verdictBadge = (verdict) => badge(...VERDICTS[verdict]);

export const actionText = (values) => (values.length === 1 ? number(values[0]) : `[${values.map(number).join(", ")}]`);

/** A state's first values with their names. The title has them all. */
export function stateText(features, state) {
  const pairs = state.map((value, i) => `${features[i]} ${number(value)}`);
  return h("span.muted.state-text", { title: pairs.join("\n") }, pairs.slice(0, 6).join(", ") + (pairs.length > 6 ? ", …" : ""));
}

/** A discrete model counts what followed each action. Any other asks the forecast where it leads. */
export function actionTable({ node, actions }) {
  const action = { title: "Action", cell: (a) => actionText(a.action) };
  const risk = { title: "Risk", cell: (a) => (a.risk == null ? h("span.muted", "too little data") : meter(a.risk)) };
  const use = (a) => (a.share == null ? ({ usual: "usually", taken: "at this step" }[a.role] ?? "within its noise") : `${percent(a.share)} of the time`);
  return table("The risk of each action", node == null ? [action, { title: "Taken", cell: use }, risk] : [
    action,
    { title: "Taken", numeric: true, cell: (a) => count(a.count) },
    { title: "Failed after", numeric: true, cell: (a) => count(a.failures) },
    risk,
    { title: "At best", numeric: true, cell: (a) => percent(a.lowest_risk) },
  ], actions);
}

export const lostSteps = (loss) => count(loss.step) + (loss.through > loss.step ? ` to ${count(loss.through)}` : "");

export function causeText({ cause, taken, best }) {
  const chance = (a) => `${actionText(a.action)} (${a.count ? `at best ${percent(a.lowest_risk)}, taken ${count(a.count)} times` : percent(a.risk)})`;
  if (cause === "action") return `Took ${chance(taken)}, and not ${chance(best)}`;
  return { chance: "No known action was clearly better", start: "Lost from the start", too_little_data: "Too little data" }[cause];
}

/** The answer of a path that reads the model's log, or { unsuited } with the reason why the log allows none. */
export const getStudy = (page, path, query) => page.get(path, { ...query, dashboard: 1 });

/**
 * Shows draw(answer) of a path that has the server read the model's log.
 * On a server the reader can change the query: each of fields is [name, label, attributes of its input].
 */
export function study(page, path, waiting, fields, draw) {
  const body = h(".stack");
  const inputs = [["agent"], ...fields];
  let asked = 0;
  async function ask() {
    const mine = ++asked;
    fill(body, loading(waiting));
    let content;
    try {
      const answer = await getStudy(page, path, Object.fromEntries(inputs.map(([name]) => [name, page.parameters[name]])));
      content = answer.unsuited ? unsuited(answer.unsuited) : [
        answer.outdated && note("The model has taken more since this was worked out"),
        draw(answer),
        answer.notes.map((text) => h("p.muted", text)),
      ];
    } catch (error) {
      content = failure(error, page, () => mine === asked && ask());
    }
    if (mine === asked) fill(body, content);
  }
  function submit(event) {
    event.preventDefault();
    page.remember(Object.fromEntries(new FormData(event.target)));
    ask();
  }
  ask();
  const field = ([name, label, attributes]) => h("label.field", label, h("input", { name, value: page.parameters[name], ...attributes }));
  return [page.live && h("form.row.study", { onsubmit: submit }, agentChoice(page, "Agent", "agent", "All that were learned"), fields.map(field), h("button.button", "Update")), body];
}

const unsuited = (reason) => empty("This log cannot tell", sentence(reason));

export const originText = (origin) => `episode ${origin.episode} of ${agentName(origin.agent)}`;

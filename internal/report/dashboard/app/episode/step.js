// What the model says of one step of an episode.

import { h } from "brink/dom.js";
import { MAX_ROWS } from "brink/episode/picture.js";
import { count, number } from "brink/format.js";
import { advice, answeredBy, breakdown, paperFigures, resembles, verdict } from "brink/parts/answer.js";
import { badge, bars } from "brink/parts/widgets.js";

export function stepPanel(page, trace, i) {
  const step = trace.steps[i];
  const failed = trace.episode.end === "fatal" && step === trace.episode.last_step;
  const [action, proposed] = [trace.actions, trace.proposed].map((all) => all.map((dimension) => dimension[i]).filter((value) => value != null));
  const guarded = proposed.some((value, d) => value !== action[d]) ? `changed from the proposed ${proposed.map(number).join(", ")}` : "as proposed";
  const logged = [action.length > 0 && `Action ${action.map(number).join(", ")}${proposed.length ? `, ${guarded}` : ""}`, trace.rewards[i] != null && `Reward ${number(trace.rewards[i])}`];
  // The rows keep the picture's order, so that they hold still while the reader moves.
  const rows = trace.order.slice(0, MAX_ROWS).map((f) => ({ name: trace.features[f], actionable: trace.actionable[f], weight: trace.direction[f][i], value: number(trace.values[f][i]) }));
  return [
    h(".row.apart", h("h2", `Step ${count(step)} `, failed && badge("fatal", "failed here")), h("a.button", { href: page.link(["what-if"], { episode: trace.episode.ordinal, step }) }, "What if…")),
    verdict(trace.risk[i], trace.verdicts[i], trace.doubt[i]),
    advice({ risk: trace.risk[i], warning: trace.warnings[i], reason: trace.reasons[i], feature: trace.features[trace.halve_with[i]], change: trace.halve_by[i] }),
    breakdown(page, breakdownAt(trace, i)),
    h(".many-bars", { tabindex: rows.length > 16 ? 0 : null }, bars(rows)),
    h("p.muted", logged.filter(Boolean).join(" · ")),
    resembles(page, trace.similar[i].map(([ordinal, at, left, cause]) => ({ ordinal, step: at, steps_to_failure: left, episode: trace.names[ordinal], cause: trace.causes[cause] }))),
    paperFigures(trace.hops[i]),
    answeredBy(trace.forecast),
  ];
}

/** The fields of step i's explanation that breakdown takes. */
export function breakdownAt(trace, i) {
  const at = (names, rows) => names.map((name, k) => [name, rows[k][i]]).filter(([, value]) => value != null);
  return {
    risk_by_horizon: at(trace.horizons, trace.risk_by_horizon).map(([horizon, risk]) => ({ horizon, risk })),
    risk_by_cause: Object.fromEntries(at(trace.risk_by_cause.length ? trace.causes : [], trace.risk_by_cause)),
    groups: at(trace.groups, trace.group_shares).map(([name, share]) => ({ name, share })),
  };
}

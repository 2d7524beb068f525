// The parts of an explanation, as the episode and what-if views show them.

import { h } from "brink/dom.js";
import { causeName, count, number, percent, plural, sentence } from "brink/format.js";
import { badge, episodeLink, meter, nameText, onRequest } from "brink/parts/widgets.js";

/** doubt is optional. */
export function verdict(risk, word, doubt) {
  return h(".row.verdict", h("strong", percent(risk)), "risk",
    doubt >= 0.005 && h("span.doubt", { title: "Doubt: the standard deviation among the forecast's networks" }, `± ${count(100 * doubt)}`),
    word && badge(word));
}

export const HOPS_MEANING = "Hops count the fewest logged transitions from the nearest node to one that the paper's rule calls risky. They say what some episode once did, and not how likely it is, so they can disagree with the risk.";

/** hops is null where no path is known, and undefined where it is not to be shown. */
export const paperFigures = (hops) => hops !== undefined && onRequest("The paper's figures",
  h("p", hops === null ? "No known path to a risky node." : hops === 0 ? "At a risky node." : `${plural(hops, "hop")} to a risky node.`), h("p.muted", HOPS_MEANING));

export function advice({ risk, warning, reason, feature, change, searched = true, among = "one feature" }) {
  const none = !warning && !reason && feature == null && searched && risk != null;
  return h("p.advice",
    warning && h("span.caution", sentence(warning), " "),
    feature != null && ["To halve the risk, ", change > 0 ? "raise " : "lower ", h("b", feature), ` by ${number(Math.abs(change))}.`],
    reason && reason !== warning && h("span.muted", `No direction: ${reason}.`),
    none && h("span.muted", risk < 0.01 ? "The risk is too low to need a change." : `No change of ${among} halves the risk here.`));
}

export function resembles(page, failures) {
  const item = ({ ordinal, episode, step, steps_to_failure: left, cause }) =>
    h("li", episodeLink(page, ordinal, step, `Episode ${episode}, step ${count(step)}`), h("span.muted", left ? ` failed ${plural(left, "step")} later` : " was the failure", causeName(cause) && ` (${cause})`));
  return h(".resembles", h("h3", "Failures that it resembles"), failures.length ? h("ul", failures.map(item)) : h("p.muted", "None nearby."));
}

/** The risk by steps ahead and by cause, and the direction by group. It takes an explanation, or those fields of one. */
export function breakdown(page, { risk_by_horizon: curve, risk_by_cause: causes = {}, groups = [] }) {
  const meters = (title, rows) => h(".meters", h("h3", title), rows.map(([name, share]) => h(".row.apart", h("span.name", { title: name }, nameText(name)), meter(share))));
  const byCause = Object.entries(causes).sort(([a], [b]) => a.localeCompare(b));
  return [
    curve?.length > 0 && horizonCurve(curve, page.model.settings.horizon),
    byCause.length > 1 && meters("Risk by cause", byCause),
    groups.length > 0 && meters("Share of the direction, by group", groups.toSorted((a, b) => b.share - a.share).slice(0, 10).map(({ name, share }) => [name, share])),
  ];
}

function horizonCurve(curve, own) {
  const within = ({ horizon, risk }) => `${percent(risk)} within ${plural(horizon, "step")}`;
  const column = (point) => h(point.horizon === own ? ".own" : "div", { title: within(point) },
    h(".column", h("span", { style: { height: `${100 * point.risk}%` } })), point.horizon);
  return h("div",
    h("h3", "Risk by steps ahead", h("span.muted", ` ${within(curve.at(-1))}`)),
    h(".horizons", { role: "img", "aria-label": `Risk by steps ahead: ${curve.map(within).join(", ")}` }, curve.map(column)));
}

export const answeredBy = (id) => id && h("p.muted.age", `Answered by forecast ${id}`);

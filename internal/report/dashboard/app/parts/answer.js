// The parts of an explanation, as the episode and what-if views show them.

import { h } from "brink/dom.js";
import { count, number, percent, plural, sentence } from "brink/format.js";
import { badge, episodeLink } from "brink/parts/widgets.js";

/** hops is null where no path is known, and undefined where it is not to be shown. */
export function verdict(risk, word, hops) {
  const path = hops === null ? "no known path to risk" : hops === 0 ? "at a risky node" : hops && `${plural(hops, "hop")} to risk`;
  return h(".row.verdict", h("strong", percent(risk)), "risk", word && badge(word), path && h("span.muted", path));
}

export function advice({ warning, reason, feature, change }) {
  return h("p.advice",
    warning && h("span.caution", sentence(warning), " "),
    feature != null && ["To halve the risk, ", change > 0 ? "raise " : "lower ", h("b", feature), ` by ${number(Math.abs(change))}.`],
    reason && reason !== warning && h("span.muted", `No direction: ${reason}.`));
}

export function resembles(page, failures) {
  const item = ({ ordinal, episode, step, steps_to_failure: left }) =>
    h("li", episodeLink(page, ordinal, step, `Episode ${episode}, step ${count(step)}`), h("span.muted", left ? ` failed ${plural(left, "step")} later` : " was the failure"));
  return h(".resembles", h("h3", "Failures that it resembles"), failures.length ? h("ul", failures.map(item)) : h("p.muted", "None nearby."));
}

// The agent as a few prototype rules.

import { h } from "brink/dom.js";
import { count, fixed, number, percent, plural, sentence } from "brink/format.js";
import { actionText, originText, stateText, study } from "brink/parts/actions.js";
import { bars, episodeLink, figures, heading, note } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";

const COUNT = ["count", "Rules", { type: "number", min: 1, max: 100, placeholder: 10 }];

registerView({ id: "rules", title: "Rules", order: 80, render: (page) => [
  heading("Rules", "What the agent does, summed up by states that it really was in."),
  study(page, "rules", "Fitting the rules…", [COUNT], (set) => draw(page, set)),
] });

function draw(page, set) {
  const fit = set.held_out;
  return [
    figures(
      ["Held-out R²", fixed(fit.r2), `on ${plural(fit.episodes, "episode")}`],
      fit.accuracy != null && ["Right action", percent(fit.accuracy), `the commonest alone: ${percent(fit.commonest_accuracy)}`],
      ["Left to the mean action", percent(set.default_coverage), "of steps"]),
    note(set.caveat),
    h(".columns.filled", set.rules.map((rule, i) => h("section.card.rule",
      h(".row.apart", h("h2", `Rule ${i + 1}`), h("strong.share", { title: "Coverage" }, percent(rule.coverage))),
      h("p", h("strong", "If like "), episodeLink(page, rule.ordinal, rule.step, `step ${count(rule.step)} of ${originText(rule)}`)),
      stateText(set.features, rule.state),
      h("p", h("strong", "Do "), doText(set.actions, rule.action)),
      h("p", h("strong", "Risk "), rule.risk == null ? "unknown" : percent(rule.risk)),
      rule.direction ? bars(rule.top_features.slice(0, 3).map((f) => ({ ...f, value: number(f.value) }))) : h("p.muted", sentence(`No direction: ${rule.reason}`))))),
  ];
}

function doText({ discrete, first = 0 }, action) {
  if (!discrete) return actionText(action);
  const likeliest = [...action.entries()].sort((a, b) => b[1] - a[1]).filter(([, share], rank) => rank === 0 || (rank < 3 && share >= 0.05));
  return likeliest.map(([i, share]) => `action ${first + i} (${percent(share)})`).join(", ");
}

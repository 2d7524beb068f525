// Failure modes: failures, grouped by cause and by the direction of risk before them.

import { h } from "brink/dom.js";
import { agentName, capital, causeName, count, drivers, number, percent, plural } from "brink/format.js";
import { dated } from "brink/parts/dated.js";
import { empty } from "brink/parts/states.js";
import { bars, episodeLink, heading, swatch } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { colour, seriesColour } from "brink/theme.js";

registerView({ id: "modes", title: "Failure modes", order: 20, render: (page) => [
  heading("Failure modes", `Failures, grouped by their cause and by the features that pushed toward them in the ${count(page.model.settings.horizon)} steps before.`),
  dated(page, "views/modes", "Grouping the failures…", (answer) => draw(page, answer)),
] });

function draw(page, { modes, fatal_episodes: fatal, examined, undirected, sampled }) {
  if (!examined) return empty("No fatal episodes", `None of the ${sampled ? "sampled" : "recorded"} episodes holds a failure, so there is nothing to group.`);
  if (!modes.length) return empty("No direction before any failure", "The model needs a forecast, which takes both failures and survivals, to tell what separates them.");
  const part = (episodes, background) => h("span", { style: { flexGrow: episodes, background } });
  return [
    h("section.card",
      h("h2", `${plural(modes.length, "way")} to fail, in ${plural(examined, "failure")}`),
      h(".shares", { "aria-hidden": "true" }, modes.map((mode, i) => part(mode.episodes, seriesColour(i))), undirected > 0 && part(undirected, colour("blank"))),
      sampled && h("p.muted", `They are those of an even sample of the episodes, of which ${count(fatal)} were fatal.`),
      undirected > 0 && h("p.muted", `${count(undirected)} had no direction before the end, and are in no group.`)),
    h(".columns.filled", modes.map((mode, i) => modeCard(page, mode, i))),
  ];
}

function modeCard(page, mode, i) {
  const [typical, ...others] = mode.examples;
  const agents = Object.entries(mode.agents).sort((a, b) => b[1] - a[1]).slice(0, 4);
  // An episode opens where its risk first becomes high, which may be for another cause.
  const stepOf = (e) => (causeName(mode.cause) ? Math.max(e.step - Math.ceil(page.model.settings.horizon / 2), 0) : null);
  const link = (e) => episodeLink(page, e.ordinal, stepOf(e), e.episode);
  return h("section.card.mode",
    h(".row.apart", h("h2", swatch(seriesColour(i)), causeName(mode.cause) ? `${mode.cause}: ${drivers(mode.top_features)}` : capital(drivers(mode.top_features))), h("strong.share", percent(mode.share))),
    mode.share_interval && h("p.muted", `In the sample; 95% interval ${mode.share_interval.map(percent).join(" to ")}.`),
    h("p.muted", `${plural(mode.episodes, "episode")}, typically after ${plural(mode.median_steps, "step")}: `, agents.map(([name, n]) => `${count(n)} of ${agentName(name)}`).join(", ")),
    bars(mode.top_features.map((f) => ({ ...f, value: number(f.final_value) })), "At failure"),
    h(".row.apart",
      h("span", "Example: ", episodeLink(page, typical.ordinal, stepOf(typical), `episode ${typical.episode} of ${agentName(typical.agent)}`)),
      others.length > 0 && h("span.row.muted", "More:", others.map(link))));
}

// Failure modes: fatal episodes, grouped by their direction of risk before the end.

import { h } from "brink/dom.js";
import { agentName, capital, causes, count, number, percent, plural } from "brink/format.js";
import { dated } from "brink/parts/dated.js";
import { empty } from "brink/parts/states.js";
import { bars, episodeLink, heading, swatch } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { colour, seriesColour } from "brink/theme.js";

registerView({ id: "modes", title: "Failure modes", order: 20, render: (page) => [
  heading("Failure modes", `Fatal episodes, grouped by the features that pushed them toward failure in their last ${count(page.model.settings.horizon)} steps.`),
  dated(page, "views/modes", "Grouping the fatal episodes…", (answer) => draw(page, answer)),
] });

function draw(page, { modes, fatal_episodes: fatal, examined, undirected }) {
  if (!fatal) return empty("No fatal episodes", "None of the recorded episodes ended in a failure, so there is nothing to group.");
  if (!modes.length) return empty("No direction before any failure", "The model needs both failures and survivals nearby to tell what separates them.");
  const part = (episodes, background) => h("span", { style: { flexGrow: episodes, background } });
  return [
    h("section.card",
      h("h2", `${plural(modes.length, "way")} to fail, in ${plural(fatal, "fatal episode")}`),
      h(".shares", { "aria-hidden": "true" }, modes.map((mode, i) => part(mode.episodes, seriesColour(i))), undirected > 0 && part(undirected, colour("blank"))),
      examined < fatal && h("p.muted", `The shares are of ${count(examined)} of them, evenly chosen.`),
      undirected > 0 && h("p.muted", `${count(undirected)} had no direction before the end, and are in no group.`)),
    h(".columns.filled", modes.map((mode, i) => modeCard(page, mode, i))),
  ];
}

function modeCard(page, mode, i) {
  const [typical, ...others] = mode.examples;
  const agents = Object.entries(mode.agents).sort((a, b) => b[1] - a[1]).slice(0, 4);
  const link = (e) => episodeLink(page, e.ordinal, null, e.episode);
  return h("section.card.mode",
    h(".row.apart", h("h2", swatch(seriesColour(i)), capital(causes(mode.top_features))), h("strong.share", percent(mode.share))),
    h("p.muted", `${plural(mode.episodes, "episode")}, typically ${plural(mode.median_steps, "step")} long: `, agents.map(([name, n]) => `${count(n)} of ${agentName(name)}`).join(", ")),
    bars(mode.top_features.map((f) => ({ ...f, value: number(f.final_value) })), "At the end"),
    h(".row.apart",
      h("span", "Example: ", episodeLink(page, typical.ordinal, null, `episode ${typical.episode} of ${agentName(typical.agent)}`)),
      others.length > 0 && h("span.row.muted", "More:", others.map(link))));
}

// The map: nodes on two features or principal components, coloured by risk, under an episode's path.

import { fill, h } from "brink/dom.js";
import { getTrace } from "brink/episode/episode.js";
import { count, percent, plural } from "brink/format.js";
import { HEAT, scatter } from "brink/map/scatter.js";
import { latest } from "brink/page.js";
import { colourScale, legend } from "brink/parts/chart.js";
import { episodeChoice, offeredEpisodes } from "brink/parts/episode-choice.js";
import { failure } from "brink/parts/states.js";
import { choice, heading } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { Refusal } from "brink/source.js";
import { colour } from "brink/theme.js";

registerView({ id: "map", title: "Map", order: 30, render });

async function render(page) {
  const wanted = page.parameters;
  const width = page.model.features.length;
  const hasComponents = width > 2 && page.model.nodes > 3;
  let map, trace, offered;
  const axisOf = (name, otherwise) => {
    const index = Number.parseInt(wanted[name]);
    const held = page.live || map?.columns[index];
    return held && index >= 0 && index < width + (hasComponents ? 3 : 0) ? index : Math.min(otherwise, width - 1) + (hasComponents ? width : 0);
  };
  const loadMap = () => page.get("views/map", { x: axisOf("x", 0), y: axisOf("y", 1) });
  const loadTrace = () => (wanted.episode ? getTrace(page, wanted.episode) : null);
  [map, trace, offered] = await Promise.all([loadMap(), loadTrace(), offeredEpisodes(page)]);
  if (!map.nodes) throw new Refusal("empty_model", "The map appears once the model has nodes.");

  const body = h("section.card");
  function draw() {
    const [x, y] = [axisOf("x", 0), axisOf("y", 1)];
    const path = trace && { xs: project(trace, map.axes, x), ys: project(trace, map.axes, y), steps: trace.steps, risk: trace.risk };
    const onStep = (step) => (location.hash = page.link(["episodes", trace.episode.ordinal], { step }));
    const shown = map.risk.length;
    fill(body,
      scatter(page, { xs: map.columns[x], ys: map.columns[y], risk: map.risk, visits: map.visits, labels: [x, y].map((i) => describe(map, i)), path, onStep }),
      h(".legend", colourScale("risk 0%", HEAT, "100%"), legend([colour("unknown"), "unknown"]),
        trace && h("span", "○ start, ● end of ", h("a", { href: page.link(["episodes", trace.episode.ordinal]) }, `episode ${trace.episode.episode}`)),
        h("span", shown < map.nodes ? `${count(shown)} of ${plural(map.nodes, "node")}, evenly chosen` : plural(shown, "node"))));
  }
  const reload = latest(async () => {
    body.ariaBusy = true;
    try {
      const asked = JSON.stringify(wanted);
      const loaded = await Promise.all([loadMap(), loadTrace()]);
      if (asked === JSON.stringify(wanted)) ([map, trace] = loaded), draw();
    } catch (error) {
      fill(body, failure(error, page, reload));
    }
    body.ariaBusy = false;
  });
  const change = (name) => (value) => (page.remember({ [name]: value }), reload());
  draw();

  const axes = map.axes.map(({ name }, i) => [i, name]);
  const options = [...axes.slice(width), ...axes.slice(0, width)].filter(([i]) => page.live || map.columns[i]);
  return [
    heading("Map", `Every node of the model, coloured by the risk of its state${page.model.settings.history ? ", as if that had stood still" : ""}. Nodes that overlap are averaged by their visits.`,
      choice("Across", options, axisOf("x", 0), change("x")),
      choice("Up", options, axisOf("y", 1), change("y")),
      episodeChoice("Path of", offered, trace?.episode, change("episode"), "No episode")),
    body,
  ];
}

/** A component is named with its share of the variance. */
function describe({ axes }, index) {
  const { name, variance } = axes[index];
  return variance ? `${name} (${percent(variance)} of the variance)` : name;
}

function project({ values, steps }, axes, index) {
  const { weights, offset = 0 } = axes[index];
  return weights ? steps.map((_, i) => weights.reduce((sum, weight, f) => sum + weight * values[f][i], offset)) : values[index];
}

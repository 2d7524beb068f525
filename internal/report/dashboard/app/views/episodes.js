// The list of recorded episodes. With an ordinal in its address, one of them.

import { fill, h, refill } from "brink/dom.js";
import { showEpisode } from "brink/episode/episode.js";
import { agentName, ago, count, number, plural } from "brink/format.js";
import { latest } from "brink/page.js";
import { endBadge } from "brink/parts/episode-choice.js";
import { empty, failure } from "brink/parts/states.js";
import { choice, episodeLink, heading, nameText, note, table } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";

const PAGE = 50;
const ENDS = [["", "Any"], ["fatal", "Fatal"], ["safe", "Safe"], ["truncated", "Truncated"], ["open", "Still running"]];

registerView({ id: "episodes", title: "Episodes", order: 10, render: (page) => (page.arguments.length ? showEpisode(page) : showList(page)) });

async function showList(page) {
  const filter = page.parameters;
  const whole = page.live ? null : await page.get("views/episodes");
  page.remember({ end: filter.end?.toLowerCase(), offset: Math.max(Number.parseInt(filter.offset), 0) || null });
  async function ask() {
    const listing = await (whole ? choosePage(whole, filter) : page.get("views/episodes", { ...filter, limit: PAGE }));
    if (listing.episodes.length || !filter.offset) return listing;
    page.remember({ offset: Math.max(Math.ceil(listing.matching / PAGE) - 1, 0) * PAGE || null }); // the last page
    return ask();
  }
  const first = await ask();
  const results = h(".stack");
  const agents = h("div");
  let shown;

  const refresh = latest(async () => draw(await ask()));
  const change = (changes) => {
    page.remember({ offset: null, ...changes });
    refresh().catch((error) => ((shown = null), fill(results, failure(error, page, () => change({ offset: filter.offset })))));
  };
  function draw(listing) {
    const now = JSON.stringify([listing, filter, Object.values(listing.last_steps ?? {}).map(ago)]);
    if (now === shown) return;
    shown = now;
    refill(results, listing.matching ? rows(page, listing, change) : nothing(listing));
    const named = [...new Set([...listing.agents.map(agentName), filter.agent].filter(Boolean))];
    if (agents.querySelectorAll("option").length !== named.length + 1) {
      fill(agents, choice("Agent", [["", "Any"], ...named.map((name) => [name, name])], filter.agent ?? "", (agent) => change({ agent })));
    }
  }
  draw(first);
  // Rows hold still under the pointer, so that a click opens the episode that was aimed at.
  page.every(() => results.querySelector("a:hover") || refresh());

  const kept = whole?.episodes.filter(({ ordinal }) => page.has(`views/episodes/${ordinal}`)).length;
  return [
    heading("Episodes", "Open one to see its risk step by step, and what drove it.",
      h("label.field", "Name", h("input", { type: "search", placeholder: "Search", value: filter.search, oninput: (event) => change({ search: event.target.value }) })),
      agents,
      choice("End", ENDS, filter.end ?? "", (end) => change({ end }))),
    whole && kept < whole.recorded && note(`To stay small, this report can open ${count(kept)} of its ${plural(whole.recorded, "episode")}. A server opens them all`),
    h("section.card", results),
  ];
}

/** What the server does, for a report, which holds the whole list. */
function choosePage(whole, { search, agent, end, sort, offset }) {
  const [, falling, by] = (sort || "-ordinal").match(/^(-?)(.*)$/);
  const matching = whole.episodes
    .filter((e) => (!agent || agentName(e.agent) === agent) && (!end || e.end === end) && e.episode.toLowerCase().includes((search ?? "").toLowerCase()))
    .sort((a, b) => (a[by] - b[by] || a.ordinal - b.ordinal) * (falling ? -1 : 1));
  return { ...whole, matching: matching.length, episodes: matching.slice(offset ?? 0).slice(0, PAGE) };
}

const nothing = ({ recorded }) =>
  recorded ? empty("No episode matches", "Clear the search, or choose another agent or end.") : empty("No episodes yet", "They appear here as they are sent.");

function rows(page, listing, change) {
  const [sort, offset] = [page.parameters.sort || "-ordinal", Number(page.parameters.offset ?? 0)];
  function sortable(title, by, cell) {
    const sorted = { [by]: "ascending", [`-${by}`]: "descending" }[sort];
    const onclick = () => change({ sort: sorted === "descending" ? by : `-${by}` });
    return { sorted, numeric: true, cell, title: h("button.quiet", { name: by, onclick }, title, { ascending: " ↑", descending: " ↓" }[sorted]) };
  }
  const turn = (name, to, possible) => h("button", { name, disabled: !possible, onclick: () => change({ offset: Math.max(to, 0) || null }) }, name);
  const uses = { learn: "learned", both: "monitored, learned", monitor: page.live ? "monitored" : "explained" };
  return [
    table("Episodes", [
      { title: "Episode", cell: (e) => episodeLink(page, e.ordinal, null, e.episode) },
      { title: "End", cell: (e) => [endBadge(e, listing.last_steps?.[e.ordinal]), listing.last_steps?.[e.ordinal] && h("span.muted", ` last step ${ago(listing.last_steps[e.ordinal])}`)] },
      { title: "Agent", cell: (e) => nameText(agentName(e.agent)) },
      { title: "Use", cell: (e) => h("span.muted", uses[e.mode]) },
      sortable("Steps", "steps", (e) => count(e.steps)),
      sortable("Return", "return", (e) => number(e.return)),
      sortable("Order", "ordinal", (e) => h("span.muted", count(e.ordinal))),
    ], listing.episodes),
    h(".row.apart",
      h("span.muted", { role: "status" }, `${count(offset + 1)}–${count(offset + listing.episodes.length)} of ${plural(listing.matching, "episode")}`),
      h(".row", turn("Previous", offset - PAGE, offset > 0), turn("Next", offset + PAGE, offset + PAGE < listing.matching))),
  ];
}

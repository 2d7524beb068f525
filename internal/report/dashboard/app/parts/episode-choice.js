// Choosing an episode from within another view.

import { agentName } from "brink/format.js";
import { badge, choice } from "brink/parts/widgets.js";

const OFFERED = 100;

const SILENT_AFTER = 60_000; // ms

/** How an episode ended. One that has not, and whose last step is old, is silent: its recorder may have died. */
export function endBadge({ end }, lastStep) {
  if (end !== "open") return badge(end);
  return Date.now() - new Date(lastStep) > SILENT_AFTER ? badge("plain", "silent") : badge("open", "running");
}

/** The latest episodes that can be opened, the fatal ones first. */
export async function offeredEpisodes(page) {
  const lists = await Promise.all((page.live ? ["fatal", ""] : [""]).map((end) => page.get("views/episodes", { end, limit: OFFERED })));
  const all = [...new Map(lists.flatMap(({ episodes }) => episodes).map((e) => [e.ordinal, e])).values()].filter((e) => page.has(`views/episodes/${e.ordinal}`));
  return [true, false].flatMap((fatal) => all.filter((e) => (e.end === "fatal") === fatal).slice(0, OFFERED));
}

/** current is the chosen episode, which need not be among those offered. onChoose takes an ordinal. */
export function episodeChoice(label, offered, current, onChoose, none) {
  const all = current && !offered.some((e) => e.ordinal === current.ordinal) ? [current, ...offered] : offered;
  const options = all.map((e) => [e.ordinal, `${e.episode} · ${agentName(e.agent)} · ${e.end}`]);
  return choice(label, none ? [["", none], ...options] : options, current?.ordinal ?? "", onChoose);
}

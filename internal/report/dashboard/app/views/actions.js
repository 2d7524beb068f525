// Which action is dangerous where, the dead ends, and the steps at which episodes were lost.

import { fill, h } from "brink/dom.js";
import { count, percent, plural } from "brink/format.js";
import { actionTable, actionText, causeText, getStudy, lostSteps, originText, stateText, study, verdictBadge } from "brink/parts/actions.js";
import { card, episodeLink, figures, heading, table } from "brink/parts/widgets.js";
import { registerEpisodePanel, registerView } from "brink/registry.js";

const LISTED_LOSSES = 50;

registerView({ id: "actions", title: "Actions", order: 70, render: (page) => [
  heading("Actions", `The chance of a failure within ${plural(page.model.settings.horizon, "step")} after each action that the log shows in a state.`),
  study(page, "actions", "Learning what each action does…", [], (summary) => draw(page, summary)),
] });

function draw(page, { features, verdicts, log, nodes, choices, dead_ends: deadEnds, losses, causes }) {
  const share = (label, verdict) => [label, percent((verdicts[verdict]?.steps ?? 0) / log.steps), "of the steps"];
  const state = { title: "State", cell: (place) => stateText(features, place.state) };
  const extreme = (title, sign) => ({ title, cell: (place) => {
    const [a] = place.actions.filter(({ risk }) => risk != null).sort((x, y) => sign * (x.risk - y.risk));
    return [h("strong", `action ${actionText(a.action)}`), `: ${percent(a.risk)} `, a.count && h("span.muted", `of ${count(a.count)}`)];
  } });
  const listed = (title, lead, columns, rows) => card(title, lead, rows.length ? table(title, columns, rows) : h("p", "None."));
  return [
    figures(share("Avoidable risk", "avoidable"), share("Hard", "hard"), share("Dead ends", "dead_end"), nodes ? share("Too little data", "too_little_data") : share("Unfamiliar", "unfamiliar")),
    listed("Where the choice matters most", "The agent adds most risk here by not taking the safest known action.",
      [extreme("Riskiest action", -1), extreme("Safest action", 1), state], choices),
    listed("Dead ends", "A failure follows these whichever known action is taken. An action that was too seldom tried still might.", [
      ...(nodes ? [{ title: "Visits", numeric: true, cell: (place) => count(place.visits) }] : []),
      { title: "At best", numeric: true, cell: (place) => percent(place.lowest_risk) },
      { title: "Untried actions", numeric: true, cell: (place) => count(place.untried) },
      state,
    ], deadEnds),
    listed("Where episodes were lost",
      `By an action: ${count(causes.action ?? 0)}. By chance: ${count(causes.chance ?? 0)}. From the start: ${count(causes.start ?? 0)}. Too little data: ${count(causes.too_little_data ?? 0)}. The latest:`, [
        { title: "Episode", cell: (loss) => episodeLink(page, loss.ordinal, loss.step, originText(loss)) },
        { title: "Lost at step", numeric: true, cell: lostSteps },
        { title: "Failed at", numeric: true, cell: (loss) => count(loss.failed_at) },
        { title: "How", cell: causeText },
      ], losses.slice(-LISTED_LOSSES).reverse()),
  ];
}

registerEpisodePanel(async (page, { trace, onStep, goTo, mark }) => {
  const path = `actions/episodes/${trace.episode.ordinal}`;
  if (!trace.actions?.length || !page.has(path)) return null;
  const followed = await getStudy(page, path);
  if (followed.unsuited) return null;
  const { loss } = followed;
  const here = h(".stack");
  if (loss) mark(loss.step, loss.through > loss.step ? "lost from here" : "lost");
  onStep((step) => {
    const answer = followed.answers[followed.steps[step - followed.first_step]];
    fill(here, !answer ? h("p.muted", `Actions are shown for steps ${count(followed.first_step)} to ${count(followed.first_step + followed.steps.length - 1)}.`) : [
      h("p", `Step ${count(step)} `, verdictBadge(answer.verdict), answer.risk != null && ` Risk ${percent(answer.risk)}, and at best ${percent(answer.lowest_risk)}.`),
      answer.actions.length > 0 && actionTable(answer),
    ]);
  });
  return card("Actions", null,
    loss && h("p", h("button.button", { onclick: () => goTo(loss.step) }, `Lost at step ${lostSteps(loss)}`), ` ${causeText(loss)}.`),
    here);
});

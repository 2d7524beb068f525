// Starts the app, and shows the view that the address names.

import { current } from "brink/address.js";
import { fill } from "brink/dom.js";
import { Frame } from "brink/frame.js";
import { Page } from "brink/page.js";
import { signIn } from "brink/parts/sign-in.js";
import { empty, failure, loading } from "brink/parts/states.js";
import { views } from "brink/registry.js";
import { source } from "brink/source.js";
import { startTheme } from "brink/theme.js";
import { overview } from "brink/views/overview.js";

const DENIED = ["unauthorized", "forbidden"];

let frame, page;

export function start() {
  startTheme(show);
  frame = new Frame(show);
  addEventListener("hashchange", async () => {
    // A control that has changed the address gets the focus back.
    const name = frame.main.contains(document.activeElement) && document.activeElement.name;
    if (!name) scrollTo(0, 0);
    await show({ quietly: Boolean(name) });
    ([...frame.main.querySelectorAll("[name]")].find((each) => each.name === name) ?? frame.main).focus({ preventScroll: true });
  });
  show();
}

async function show({ quietly = false } = {}) {
  page?.leave();
  const visit = (page = new Page(current()));
  if (!quietly) fill(frame.main, loading());
  frame.main.ariaBusy = true;
  let content;
  try {
    await loadModels(visit);
    visit.every(() => watch(visit));
    content = await render(visit);
  } catch (error) {
    if (visit.signal.aborted) return;
    content = explainFailure(visit, error);
  }
  if (visit.signal.aborted) return;
  fill(frame.main, content);
  frame.main.ariaBusy = false;
}

async function loadModels(visit) {
  visit.models = await source.models(visit.signal);
  visit.model = visit.models.find((model) => model.name === visit.modelName);
  frame.update(visit);
  frame.setConnection("up");
}

/** Keeps the statuses fresh, and says so if the server goes away under a view. */
async function watch(visit) {
  const before = visit.model;
  try {
    await loadModels(visit);
    if (before?.created !== visit.model?.created) show();
  } catch (error) {
    if (DENIED.includes(error.code)) show();
    else if (!visit.signal.aborted) frame.setConnection("lost");
  }
}

function render(visit) {
  if (!visit.modelName) return overview(visit);
  if (!visit.model) return empty(`There is no model named “${visit.modelName}”`, "It may have been deleted. The overview lists those that there are.");
  const view = visit.view ? views.find(({ id }) => id === visit.view) : views[0];
  return view ? view.render(visit) : empty("There is no such view", "Choose one from the menu.");
}

function explainFailure(visit, error) {
  if (DENIED.includes(error.code)) {
    frame.setConnection("denied");
    return signIn(error, show);
  }
  if (error.code === "unreachable") frame.setConnection("down");
  return failure(error, visit, () => show({ quietly: true }));
}

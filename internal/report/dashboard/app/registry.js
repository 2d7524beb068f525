// Where the files in views/ add themselves to the app.

export const views = [];
export const episodePanels = [];

/**
 * Adds a view of one model, at the address #/MODEL/ID/ARGUMENTS?PARAMETERS.
 *
 * render(page) takes a Page (see page.js) and returns elements, or a promise of them.
 * The app shows that it is loading meanwhile, and what went wrong if it throws.
 * The menu is sorted by order.
 */
export function registerView({ id, title, order, render }) {
  views.push({ id, title, order, render });
  views.sort((a, b) => a.order - b.order);
}

/**
 * Adds a panel below an episode's picture.
 *
 * render(page, { trace, onStep, goTo, mark }) returns an element or null, or a promise of one.
 * trace is the answer of views/episodes/ORDINAL. onStep(listener) calls the listener with the
 * step that is shown, now and at each change. goTo(step) shows a step, and mark(step, label)
 * draws a labelled line through the charts.
 */
export function registerEpisodePanel(render) {
  episodePanels.push(render);
}

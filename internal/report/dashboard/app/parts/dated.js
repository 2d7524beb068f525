// Views whose answer takes a while, and which a live model soon outgrows.

import { fill, h, refill } from "brink/dom.js";
import { ago } from "brink/format.js";
import { failure, loading } from "brink/parts/states.js";

const REFRESH = 5000; // ms

/** Shows draw(answer) of a slow path, and again when the server has a newer answer. waiting says what takes the time. */
export function dated(page, path, waiting, draw, query) {
  const [body, age] = [h(".stack", loading(waiting)), h("p.muted.age")];
  let shown = null;
  async function refresh() {
    const { answer, computed, outdated } = await page.get(path, query);
    if (computed !== shown) refill(body, draw(answer));
    shown = computed;
    fill(age, outdated && `Computed ${ago(computed)}. The model has taken more since, and this will follow.`);
  }
  const start = () => refresh().then(() => page.every(refresh, REFRESH), (error) => fill(body, failure(error, page, start)));
  start();
  return [body, age];
}

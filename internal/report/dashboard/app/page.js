// What a view is given.

import { address } from "brink/address.js";
import { source } from "brink/source.js";

export const REFRESH = 2000; // ms

/** One visit to one view. Its requests and timers end when the reader leaves. */
export class Page {
  #leaving = new AbortController();
  #parts;
  #writing;
  #hash = location.hash; // as this visit last knew it

  /** False in a report. */
  live = source.live;
  signal = this.#leaving.signal;
  /** The status of every model, and of this view's: GET /v1/models/{model}. The app keeps both fresh. */
  models = [];
  model = null;

  constructor({ parts, parameters }) {
    this.#parts = parts;
    [this.modelName, this.view, ...this.arguments] = parts;
    this.parameters = parameters;
  }

  /** GET /v1/models/{model}/PATH, or in a report what was stored under the path. */
  get(path, query) {
    return source.get(this.modelName, path, query, this.signal);
  }

  /** POST /v1/models/{model}/PATH. A report refuses. */
  post(path, body) {
    return source.post(this.modelName, path, body, this.signal);
  }

  /** Whether get could find the path. */
  has(path) {
    return this.live || source.has(path);
  }

  /** The address of another view of this model: link(["episodes", 12], { step: 40 }). */
  link(parts, parameters) {
    return address([this.modelName, ...parts], parameters);
  }

  /** Notes parameters in the address, without drawing the view again. */
  remember(parameters) {
    Object.assign(this.parameters, parameters);
    // Browsers ration changes to the history.
    this.#writing ??= setTimeout(() => {
      this.#writing = null;
      // A link may have been followed, though the app has not heard of it yet.
      if (this.signal.aborted || location.hash !== this.#hash) return;
      history.replaceState(null, "", address(this.#parts, this.parameters));
      this.#hash = location.hash;
    }, 150);
  }

  /** Calls refresh now and then while the page is live and in sight. The app itself reports a lost server. */
  async every(refresh, interval = REFRESH) {
    while (this.live) {
      await new Promise((resolve) => setTimeout(resolve, interval));
      if (this.signal.aborted) return;
      try {
        if (!document.hidden) await refresh();
      } catch (error) {
        if (!error.code && !this.signal.aborted) throw error;
      }
    }
  }

  onLeave(tidy) {
    this.signal.addEventListener("abort", tidy);
  }

  leave() {
    this.#leaving.abort();
  }
}

/** Wraps slow work that follows a control: one call runs at a time, and the last one always runs. */
export function latest(work) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}

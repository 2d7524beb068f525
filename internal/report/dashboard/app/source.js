// Where the views get their data: from the server, or from the report that they are in.

import { queryString } from "brink/address.js";

/** An answer that is no success. The code is the API's, or "unreachable", or "not_in_report". */
export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

const TOKEN = "brink.token";
// How long an answer may take, in ms. The list of models comes from memory, so its silence means that the server has stopped.
const [PATIENCE, LIST_PATIENCE] = [60_000, 5000];
const unreachable = () => new Refusal("unreachable", "The server does not answer.");

class Server {
  live = true;

  // The token lasts as long as the tab, and is never part of an address.
  get token() {
    return sessionStorage.getItem(TOKEN);
  }

  set token(token) {
    if (token) sessionStorage.setItem(TOKEN, token);
    else sessionStorage.removeItem(TOKEN);
  }

  async models(signal) {
    return (await this.#request("v1/models", { signal, patience: LIST_PATIENCE })).models;
  }

  get(model, path, query, signal) {
    return this.#request(`v1/models/${encodeURIComponent(model)}/${path}?${queryString(query)}`, { signal });
  }

  post(model, path, body, signal) {
    return this.#request(`v1/models/${encodeURIComponent(model)}/${path}`, { method: "POST", body: JSON.stringify(body), signal });
  }

  async #request(address, { signal, patience = PATIENCE, ...options }) {
    const headers = { "Content-Type": "application/json", ...(this.token && { Authorization: `Bearer ${this.token}` }) };
    for (;;) {
      let response, answer;
      try {
        response = await fetch(address, { ...options, headers, signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]) });
        answer = await response.json();
      } catch {
        signal.throwIfAborted();
        throw unreachable();
      }
      if (!response.ok) throw answer.code ? new Refusal(answer.code, answer.message) : unreachable();
      // The server has held the request for a while, and is still working.
      if (response.status !== 202) return answer;
    }
  }
}

class Report {
  live = false;
  #documents;

  constructor(elements) {
    this.#documents = new Map([...elements].map((element) => [element.dataset.path, element.content]));
  }

  async models() {
    return [await this.get("", "")];
  }

  has(path) {
    return this.#documents.has(path);
  }

  /** A report holds one answer for each path, whatever the query. */
  async get(_model, path) {
    if (!this.has(path)) throw new Refusal("not_in_report", "This report does not hold it.");
    const bytes = Uint8Array.from(atob(this.#documents.get(path).textContent), (c) => c.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  async post() {
    throw new Refusal("not_in_report", "A report holds answers, not the model that gave them. This needs a server.");
  }
}

const documents = document.querySelectorAll("template[data-path]");
export const source = documents.length ? new Report(documents) : new Server();

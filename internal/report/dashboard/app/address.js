// Addresses: #/ for the overview, and #/MODEL/VIEW/ARGUMENTS?PARAMETERS for the rest.
// They hold all that a view shows, so that they can be shared.

/** A query string, without the parameters that are empty. */
export const queryString = (parameters = {}) => String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null && value !== "")));

export function address(parts, parameters) {
  const search = queryString(parameters);
  return `#/${parts.map(encodeURIComponent).join("/")}${search && "?"}${search}`;
}

export function current() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  // URLSearchParams decodes a broken escape as it stands, where decodeURIComponent would throw.
  const parts = path.split("/").filter(Boolean).map((part) => new URLSearchParams(`p=${part}`).get("p"));
  return { parts, parameters: Object.fromEntries(new URLSearchParams(search)) };
}

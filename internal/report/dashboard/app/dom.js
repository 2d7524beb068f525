// Building elements. Strings only ever become text, so users' names cannot become markup.

/** h("a.button", { href, onclick }, ...children). The attributes are optional; null and false are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

/** Replaces an element's children. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/**
 * Like fill, for content that is refreshed under a reader. It keeps each element that is still of the same kind,
 * and so the focus, the selection, the scroll and a click that is under way. The children must have no listeners.
 */
export function patch(element, ...children) {
  merge(element, h("div", children));
}

function merge(old, next) {
  if (old.nodeType === Node.TEXT_NODE) return old.data === next.data || (old.data = next.data);
  const wanted = [...next.childNodes];
  wanted.forEach((child, i) => {
    const present = old.childNodes[i];
    if (!present) return old.append(child);
    if (present.nodeName !== child.nodeName || present.className !== child.className) return present.replaceWith(child);
    if (child.nodeType === Node.ELEMENT_NODE) copyAttributes(present, child);
    merge(present, child);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function copyAttributes(to, from) {
  for (const name of to.getAttributeNames()) if (!from.hasAttribute(name) && name !== "open") to.removeAttribute(name);
  for (const { name, value } of from.attributes) {
    if (name === "style") to.style.cssText = from.style.cssText;
    else if (to.getAttribute(name) !== value) to.setAttribute(name, value);
  }
}

/** Like fill, for content with controls that is drawn again under a reader: the focus stays on the same link or control. */
export function refill(element, ...children) {
  const key = (each) => each.getAttribute("href") ?? each.getAttribute("name");
  const focused = element.contains(document.activeElement) && key(document.activeElement);
  const opened = [...element.querySelectorAll("details")].map((each) => each.open);
  fill(element, children);
  element.querySelectorAll("details").forEach((each, i) => (each.open ||= opened[i]));
  if (focused) [...element.querySelectorAll("[href], [name]")].find((each) => key(each) === focused)?.focus({ preventScroll: true });
}

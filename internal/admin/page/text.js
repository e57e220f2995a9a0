// Figures and messages as text. Nothing from the server is ever parsed as markup.

export const count = (n) => Math.round(n).toLocaleString("en");

export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const mebibytes = (bytes) => `${+(bytes / 2 ** 20).toFixed(1)} MiB`;

export function span(seconds) {
  const two = (big, size, small, part) => {
    const rest = Math.floor((seconds % size) / part);
    return `${Math.floor(seconds / size)} ${big}${rest ? ` ${rest} ${small}` : ""}`;
  };
  if (seconds < 10) return `${+seconds.toFixed(1)} s`;
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return two("min", 60, "s", 1);
  if (seconds < 2 * 86400) return two("h", 3600, "min", 60);
  return two("d", 86400, "h", 3600);
}

// setText leaves equal text alone, so that a selection outlives a refresh.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// setMessage shows what stands between backticks as code.
export function setMessage(element, message) {
  if (element.dataset.message === message) return;
  element.dataset.message = message;
  element.replaceChildren(...message.split("`").map((part, i) =>
    i % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part));
}

// fill gives a parent one child for each item, and reuses those that it has.
export function fill(parent, items, create, update) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  items.forEach((item, i) => update(parent.children[i] ?? parent.appendChild(create()), item));
}

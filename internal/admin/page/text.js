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

// A command's arguments are quoted as for a shell, and a backtick inside quotes does not end it.
const command = /`(tailrace (?:'[^']*'|\\'|[^`'])*)`/;

// setMessage shows the commands in a message as code. Any other backtick is text, and so are the names.
export function setMessage(element, message, names = []) {
  if (element.dataset.message === message) return;
  element.dataset.message = message;
  const literal = (name) => name.replace(/[^\w\s]/gu, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);
  const marks = new RegExp([...names.filter((name) => name.includes("`")).map(literal), command.source].join("|"), "gu");
  const parts = [];
  let shown = 0;
  for (const { 0: whole, 1: code, index } of message.matchAll(marks)) {
    if (!code) continue;
    parts.push(message.slice(shown, index), Object.assign(document.createElement("code"), { textContent: code }));
    shown = index + whole.length;
  }
  element.replaceChildren(...parts, message.slice(shown));
}

// fill gives a parent one child for each item, and reuses those that it has.
export function fill(parent, items, create, update) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  items.forEach((item, i) => update(parent.children[i] ?? parent.appendChild(create()), item));
}

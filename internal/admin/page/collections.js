// The list of collections: legend, tiles and table.
import { behindFrom, lateAfter, states, tally, tones } from "./model.js";
import { compact, count, fill, setText, span } from "./text.js";

const firstRows = 50, tilesFrom = 12, sparkPoints = 30;
const byId = (id) => document.getElementById(id);
const byName = new Intl.Collator("en", { numeric: true }).compare;
// Lag counts in whole seconds, or rows that are caught up would change places all the time.
const secondsBehind = (row) => (row.lagSeconds < behindFrom ? 0 : Math.floor(row.lagSeconds));
const isFaulty = (row) => tones[row.state] === "bad";
const orders = {
  urgency: (a, b) => isFaulty(b) - isFaulty(a) || secondsBehind(b) - secondsBehind(a) || orders.state(a, b),
  name: (a, b) => byName(a.name, b.name),
  state: (a, b) => states.indexOf(a.state) - states.indexOf(b.state),
  rate: (a, b) => a.rate - b.rate,
  lag: (a, b) => a.lagSeconds - b.lagSeconds,
  headroom: (a, b) => (a.headroomSeconds ?? Number.MAX_VALUE) - (b.headroomSeconds ?? Number.MAX_VALUE),
  owner: (a, b) => byName(a.owner, b.owner),
};

const choice = { state: "", order: "urgency", direction: 1, limit: firstRows };
let rows = [], progressLabel;
let recentRates = new Map(); // by name, since the page was opened

export function showCollections(next, label) {
  progressLabel = label;
  rows = next.toSorted(orders.name);
  recentRates = new Map(rows.map((row) => [row.name, [...(recentRates.get(row.name) ?? []), row.rate].slice(-sparkPoints)]));
  draw();
}

function draw() {
  const counts = tally(rows), wanted = byId("filter").value.trim().toLowerCase();
  if (!counts.some(([state]) => state === choice.state)) choice.state = "";
  const matching = rows
    .filter((row) => (!choice.state || row.state === choice.state) && `${row.name}\n${row.owner}`.toLowerCase().includes(wanted))
    .sort((a, b) => choice.direction * orders[choice.order](a, b));

  fill(byId("legend"), counts, () => document.createElement("button"), drawChip);
  fill(byId("tiles"), rows, () => document.createElement("i"), drawTile);
  fill(byId("rows"), matching.slice(0, choice.limit), () => byId("row").content.firstElementChild.cloneNode(true), drawRow);
  for (const heading of document.querySelectorAll("th")) {
    heading.ariaSort = heading.dataset.key !== choice.order ? null : choice.direction > 0 ? "ascending" : "descending";
  }
  byId("order").value = choice.order;
  byId("tiles").hidden = rows.length < tilesFrom;
  byId("empty").hidden = matching.length > 0;
  byId("more").hidden = matching.length <= choice.limit;
  setText(byId("more"), `Show all ${count(matching.length)}`);
}

function drawChip(button, [state, n]) {
  Object.assign(button.dataset, { state, tone: tones[state] });
  button.ariaPressed = state === choice.state;
  setText(button, `${count(n)} ${state}`);
}

function drawTile(tile, row) {
  const late = row.state === "streaming" && row.lagSeconds > lateAfter;
  Object.assign(tile.dataset, { name: row.name, tone: late ? "warn" : tones[row.state] });
  tile.classList.toggle("quiet", row.state === "streaming" && !row.rate && !late);
  tile.title = `${row.name}: ${row.state}, ${count(row.rate)}/s, lag ${span(row.lagSeconds)}`;
}

function drawRow(element, row) {
  const part = (selector) => element.querySelector(selector);
  element.dataset.tone = tones[row.state];
  setText(part(".title"), row.name);
  setText(part(".topic"), row.topic && row.topic !== row.name ? `→\u00a0${row.topic}` : "");
  setText(part(".badge"), row.state);
  setText(part(".rate"), count(row.rate));
  setText(part(".lag"), span(row.lagSeconds));
  setText(part(".headroom"), row.headroomSeconds === undefined ? "unknown" : span(row.headroomSeconds));
  setText(part(".owner"), row.owner || "none");
  part(".lag").classList.toggle("late", row.lagSeconds > lateAfter);
  part("polyline").setAttribute("points", spark(recentRates.get(row.name)));
  part(".copy").hidden = !row.copy;
  if (row.copy) {
    part("progress").ariaLabel = progressLabel;
    part("progress").value = row.copy.rows / Math.max(1, row.copy.total);
    setText(part(".copied"), `${compact(row.copy.rows)} of ${compact(row.copy.total)}`);
  }
}

function spark(rates) {
  const most = Math.max(...rates);
  return most ? rates.map((rate, i) => `${60 - ((rates.length - 1 - i) * 60) / (sparkPoints - 1)},${16 - (16 * rate) / most}`).join(" ") : "";
}

function onClick(within, selector, act) {
  within.addEventListener("click", (event) => {
    const target = event.target.closest(selector);
    if (!target) return;
    act(target.dataset);
    draw();
  });
}

function sortBy(key) {
  const first = key === "rate" || key === "lag" ? -1 : 1; // the busiest, or the worst, on top
  [choice.direction, choice.order] = [choice.order === key ? -choice.direction : first, key];
}

byId("filter").addEventListener("input", draw);
onClick(byId("legend"), "button", ({ state }) => (choice.state = choice.state === state ? "" : state));
onClick(byId("tiles"), "i", ({ name }) => ([byId("filter").value, choice.state] = [name, ""]));
onClick(byId("more"), "button", () => (choice.limit = Infinity));
onClick(document.querySelector("thead"), "th", ({ key }) => sortBy(key));
byId("order").addEventListener("change", ({ target }) => {
  sortBy(target.value);
  draw();
});

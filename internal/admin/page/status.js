// Asks the instance how it is doing, and shows the answer or its absence.
import { Chart, roundUp } from "./chart.js";
import { showCollections } from "./collections.js";
import { behindFrom, greatest, nounOf, problemsOf, rowsOf, tones, verdict } from "./model.js";
import { compact, count, fill, mebibytes, plural, setMessage, setText, span } from "./text.js";

const refreshEvery = 2000, timeout = 4000; // milliseconds
const mostProblems = 5;
const find = (selector) => document.querySelector(selector);

const lagCeilings = [2, 4, 10, 20, 60, 120, 240, 600, 1200, 3600, 7200];
const rateChart = new Chart(find("#rate .chart"), { ceiling: (most) => roundUp(Math.max(10, most)), tick: compact, reading: (rate) => `${count(rate)}/s` });
const lagChart = new Chart(find("#lag .chart"), {
  ceiling: (most) => lagCeilings.find((seconds) => seconds >= most) ?? (most < 172800 ? 3600 : 86400) * roundUp(most / (most < 172800 ? 3600 : 86400)),
  tick: span,
  reading: span,
});

let last; // the latest view, and when it came

async function get(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(timeout) });
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  return reply.json();
}

async function refresh() {
  try {
    await Promise.all([get("status.json"), get("history.json")]).then(show, showSilence);
  } finally {
    setTimeout(refresh, refreshEvery);
  }
}

function show([view, history]) {
  const rows = rowsOf(view), { instance } = view;
  last = { view, at: new Date() };
  document.body.classList.remove("silent");
  document.body.classList.toggle("applying", Boolean(view.applying));
  setText(find("#name"), view.name);
  setText(find("#instance"), `${instance.id}${instance.standby ? `, standing by: ${instance.standby}` : ""} · ${last.at.toLocaleTimeString()}`);
  setText(find("#buffer"), instance.bufferLimitBytes ? `Buffer: ${mebibytes(instance.bufferBytes)} of ${mebibytes(instance.bufferLimitBytes)}` : "");
  setText(find("#collections h2"), view.applying ? "Topics" : "Collections");
  showVerdict(verdict(view, rows));
  showFigures(view, rows, history);
  showHeadroom(view, rows);
  showProblems(problemsOf(view, rows));
  showCollections(rows, view.applying ? "Backlog" : "Snapshot");
}

// What was true at the last answer must not pass for the present.
function showSilence() {
  document.body.classList.add("silent");
  showVerdict({ tone: "bad", headline: "This instance does not answer",
    detail: `${last ? `The figures below are from ${last.at.toLocaleTimeString()}. ` : ""}\`tailrace status\` works without it.` });
  if (last) showCollections(rowsOf(last.view).map((row) => ({ ...row, state: "unknown", rate: 0, copy: undefined })));
}

function showVerdict({ tone, headline, detail }) {
  find("#verdict").dataset.tone = tone;
  setText(find("#headline"), headline);
  setMessage(find("#subline"), detail);
  document.title = `${headline} · ${last?.view.name ?? "Tailrace"}`;
}

function showFigures(view, rows, history) {
  const rate = rows.reduce((sum, row) => sum + row.rate, 0), active = rows.filter((row) => row.rate).length;
  const moving = rows.filter((row) => row.state !== "parked"), slowest = greatest(moving, (row) => row.lagSeconds);
  const points = (key, now) => [
    ...history.map((sample) => ({ age: (Date.parse(view.time) - Date.parse(sample.time)) / 1000, value: sample[key] })).filter((point) => point.age > 0),
    { age: 0, value: now },
  ];
  setText(find("#rate .figure"), count(rate));
  setText(find("#rate .note"), `from ${count(active)} of ${plural(rows.length, nounOf(view))}`);
  rateChart.show(points("rate", rate));
  setText(find("#lag .figure"), slowest ? span(slowest.lagSeconds) : "unknown");
  setText(find("#lag .note"), [slowest && (slowest.lagSeconds < behindFrom ? "caught up" : slowest.name),
    moving.length < rows.length && `leaves out ${count(rows.length - moving.length)} parked`].filter(Boolean).join(" · ") || "nothing has started");
  lagChart.show(points("lagSeconds", slowest?.lagSeconds ?? 0));
}

// The gauge is the oplog, full when the position is at its newest end.
function showHeadroom(view, rows) {
  const tightest = greatest(rows.filter((row) => row.headroomSeconds !== undefined), (row) => -row.headroomSeconds);
  const headroom = tightest?.headroomSeconds ?? 0, share = Math.round((100 * headroom) / Math.max(1, headroom + (tightest?.lagSeconds ?? 0)));
  const gauge = find(".gauge");
  gauge.dataset.tone = !tightest ? "idle" : share < 25 ? "bad" : share < 50 ? "warn" : "good";
  gauge.ariaValueNow = share;
  gauge.style.setProperty("--share", share);
  setText(find("#headroom .figure"), tightest ? span(headroom) : "unknown");
  let note = view.instance.noHeadroom ?? "The oplog has not been read yet.";
  if (tightest) note = headroom ? `of oplog left before ${share < 99 ? `the position of ${tightest.name}` : "the stored position"}` : `The oplog has reached ${tightest.name}.`;
  setText(find("#headroom .note"), note);
}

function showProblems(problems) {
  const shown = problems.slice(0, mostProblems);
  if (problems.length > shown.length) {
    shown.push({ state: "more", names: [plural(problems.length - shown.length, "further problem")], message: "`tailrace status` lists them all." });
  }
  fill(find("#problems"), shown, () => find("#problem").content.firstElementChild.cloneNode(true), (item, { state, names, reason, message }) => {
    item.dataset.tone = tones[state] ?? { "not ready": "bad", "settings refused": "warn", advice: "warn", "dead letters": "warn" }[state] ?? "idle";
    setText(item.querySelector(".badge"), state);
    setText(item.querySelector("strong"), names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${count(names.length - 3)} more` : ""));
    setText(item.querySelector(".reason"), reason ?? "");
    setMessage(item.querySelector(".message"), message, names);
  });
}

refresh();

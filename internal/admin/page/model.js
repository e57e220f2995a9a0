// What a view from the server means. Nothing here touches the document.
import { count, plural, span } from "./text.js";

// The states, the most urgent first.
export const tones = {
  parked: "bad", stalled: "bad", down: "bad", "not reporting": "warn", starting: "warn", stopped: "idle", paused: "idle",
  missing: "warn", throttled: "warn", copying: "busy", reconciling: "busy", streaming: "good", finished: "idle", unknown: "idle",
};
export const states = Object.keys(tones);

// These are seconds of lag.
export const behindFrom = 1, lateAfter = 30;

const flows = (row) => ["throttled", "copying", "reconciling", "streaming"].includes(row.state);

export const nounOf = (view) => (view.applying ? "topic" : "collection");

// rowsOf lists the collections. A worker that has none yet stands in for them.
export function rowsOf(view) {
  return view.workers.flatMap((worker) => {
    const standIn = { ...worker, problem: "", advice: "", rate: 0, state: worker.unmatched && flows(worker) ? "missing" : worker.state };
    return (worker.collections?.length ? worker.collections : [standIn]).map((row) => ({
      ...row,
      owner: worker.state === "down" ? "" : worker.owner,
      state: worker.silent && flows(row) ? "not reporting" : row.state,
    }));
  });
}

// missingOf lists the names and patterns that are watched, and that no collection has.
function missingOf(view) {
  return [...new Set(view.workers.flatMap((worker) => [
    ...(worker.collections ?? []).filter((row) => row.state === "missing").map((row) => row.name), ...(worker.unmatched ?? [])]))];
}

// failuresOf lists why the instance is not ready, but for the steps of any start and for its workers' own problems.
function failuresOf(view) {
  return (view.instance.notReady ?? []).filter((reason) =>
    reason !== "starting" && reason !== "joining the group" && !view.workers.some((worker) => reason.startsWith(`${worker.name}: `)));
}

export function tally(rows) {
  return states.map((state) => [state, rows.filter((row) => row.state === state).length]).filter(([, n]) => n);
}

export function greatest(rows, measure) {
  return rows.reduce((best, row) => (!best || measure(row) > measure(best) ? row : best), undefined);
}

// verdict answers the first question of whoever is on call. People wait for
// "Up to date" at a cut-over, so it comes last, when nothing speaks against it.
export function verdict(view, rows) {
  const inState = (state) => rows.filter((row) => row.state === state);
  const faulty = rows.filter((row) => tones[row.state] === "bad"), silent = inState("not reporting"), missing = missingOf(view);
  const flowing = rows.filter(flows), delivering = flowing.some((row) => row.rate);
  const lag = greatest([...flowing, ...inState("missing")], (row) => row.lagSeconds)?.lagSeconds;
  const detail = tally(rows).map(([state, n]) => `${count(n)} ${state}`).join(" · ");
  const say = (tone, headline) => ({ tone, headline, detail });
  const some = (part, one, several) => `${count(part.length)} of ${plural(rows.length, nounOf(view))} ${part.length === 1 ? one : several}`;
  if (faulty.length && !flowing.length) return say("bad", "Nothing is being delivered");
  if (faulty.length) return say("bad", some(faulty, "needs attention", "need attention"));
  if (failuresOf(view).length) return say("bad", flowing.length ? "This instance is not ready" : "This instance cannot start");
  if (silent.length) return say("warn", some(silent, "has stopped reporting", "have stopped reporting"));
  if (!rows.length && view.instance.standby) return say("idle", "Standing by");
  if (!rows.length || inState("starting").length) return say("warn", "Starting");
  if (inState("paused").length) return say("idle", "Paused by an operator");
  if (inState("stopped").length) return say("idle", "Stopped by an operator");
  if (lag >= behindFrom && !delivering) return say("warn", `Not delivering, and ${span(lag)} behind`);
  if (lag >= behindFrom) return say(lag > lateAfter ? "warn" : "busy", `Delivering, but ${span(lag)} behind`);
  if (missing.length) return say("warn", missing.length === 1 ? `No collection matches ${missing[0]}` : `No collection matches ${count(missing.length)} watched names`);
  if (!flowing.length) return say("idle", "Finished");
  if (flowing.some((row) => row.copy)) return say("busy", view.applying ? "Applying a backlog" : "Events are flowing, and a snapshot is under way");
  if (inState("reconciling").length) return say("busy", "Events are flowing, and vanished documents are getting tombstones");
  return say("good", delivering ? "Events are flowing" : "Up to date, and waiting for changes");
}

// problemsOf lists what is wrong, and tells once of a cause that several share.
export function problemsOf(view, rows) {
  const problems = new Map();
  const add = (state, name, message, reason) => {
    if (!problems.has(message)) problems.set(message, { state, names: [], message, reason });
    problems.get(message).names.push(name);
  };
  for (const item of [...view.workers, ...rows]) {
    if (item.problem) add(item.state, item.name, item.problem, item.reason);
  }
  for (const reason of failuresOf(view)) {
    if (!problems.has(reason)) add("not ready", view.instance.id, reason);
  }
  for (const worker of view.workers.filter((worker) => worker.silent)) {
    add("not reporting", worker.name, `${worker.owner} has not reported for some seconds. If it has died, another instance is about to take over.`);
  }
  for (const name of missingOf(view)) {
    add("missing", name, "No collection has this name. Check TAILRACE_WATCH, or create the collection: it is published from its first write.");
  }
  for (const { instance, cause } of view.refusedSettings ?? []) {
    add("settings refused", instance, `The earlier settings still run: ${cause}`);
  }
  for (const row of [...view.workers, ...rows]) {
    if (row.advice) add("advice", row.name, row.advice);
    if (row.deadLetters) {
      const { count: n, last, reason, topic } = row.deadLetters;
      add("dead letters", row.name, `${plural(n, "dead letter")}, the last at ${new Date(last).toLocaleString()}; \`tailrace dead-letters\` lists what is in ${topic}`, reason);
    }
  }
  return [...problems.values()];
}

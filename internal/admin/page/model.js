// What a view from the server means. Nothing here touches the document.
import { count, plural, span } from "./text.js";

// The states, the most urgent first.
export const tones = {
  parked: "bad", stalled: "bad", down: "bad", starting: "warn", stopped: "idle", paused: "idle",
  throttled: "warn", copying: "busy", reconciling: "busy", streaming: "good", finished: "idle", unknown: "idle",
};
export const states = Object.keys(tones);

export const lateAfter = 30; // seconds of lag

export const flows = (row) => tones[row.state] === "good" || tones[row.state] === "busy";

export const nounOf = (view) => (view.applying ? "topic" : "collection");

// rowsOf lists the collections. A worker that has none yet stands in for them.
export function rowsOf(view) {
  return view.workers.flatMap((worker) => {
    const collections = worker.collections?.length ? worker.collections : [{ ...worker, problem: "", rate: 0 }];
    return collections.map((collection) => ({ ...collection, owner: worker.state === "down" ? "" : worker.owner }));
  });
}

export function tally(rows) {
  return states.map((state) => [state, rows.filter((row) => row.state === state).length]).filter(([, n]) => n);
}

export function greatest(rows, measure) {
  return rows.reduce((best, row) => (!best || measure(row) > measure(best) ? row : best), undefined);
}

// verdict answers the first question of whoever is on call.
export function verdict(view, rows) {
  const faulty = rows.filter((row) => tones[row.state] === "bad"), flowing = rows.filter(flows);
  const lag = greatest(flowing, (row) => row.lagSeconds)?.lagSeconds;
  const detail = tally(rows).map(([state, n]) => `${count(n)} ${state}`).join(" · ");
  const say = (tone, headline) => ({ tone, headline, detail });
  if (faulty.length && !flowing.length) return say("bad", "Nothing is being delivered");
  if (faulty.length) return say("bad", `${count(faulty.length)} of ${plural(rows.length, nounOf(view))} ${faulty.length === 1 ? "needs" : "need"} attention`);
  if (!rows.length || rows.some((row) => row.state === "starting")) return say("warn", "Starting");
  if (!flowing.length) return say("idle", { paused: "Paused by an operator", stopped: "Stopped by an operator" }[rows[0].state] ?? "Finished");
  if (lag > lateAfter) return say("warn", `Delivering, but ${span(lag)} behind`);
  if (flowing.some((row) => row.copy)) return say("busy", "Events are flowing, and a snapshot is under way");
  return say("good", flowing.some((row) => row.rate) ? "Events are flowing" : "Up to date, and waiting for changes");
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
  // Readiness repeats the workers' problems, each after the worker's name.
  for (const reason of view.instance.notReady ?? []) {
    const told = view.workers.some((worker) => reason.startsWith(`${worker.name}: `)) || problems.has(reason);
    if (!told && reason !== "starting") add("not ready", view.instance.id, reason);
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

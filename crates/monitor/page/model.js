// Arranges what the server sends by stage and by task.

export const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);

/** Rates are taken over so many points, since records move in batches. */
const SMOOTHING = 3;

/** The records a second that a stage took up to one point of the history. A restart sets its count back. */
export function rateAt(history, index, stage) {
  const [before, after] = [history[Math.max(0, index - SMOOTHING)], history[index]];
  const gained = after.records_in[stage] - before.records_in[stage];
  return after.at > before.at && gained >= 0 ? (gained * 1000) / (after.at - before.at) : null;
}

/** The bound of the bucket that holds this quantile of several histograms with the same bounds. */
export function quantile(histograms, share) {
  let left = sum(histograms, histogram => histogram.count) * share;
  if (!left) return null;
  const index = histograms[0].counts.findIndex((_, at) => (left -= sum(histograms, h => h.counts[at]?.[1])) <= 0);
  return index < 0 ? Infinity : histograms[0].counts[index][0];
}

/** Input whose watermarks are all further behind than this is taken for a replay. */
const REPLAY_LAG = 864e5;

/** How many times as fast as the clock a stage's watermark has lately moved. */
function paceOf(history, stage) {
  const [before, after] = [history.at(-1 - SMOOTHING) ?? history[0], history.at(-1)];
  const isKnown = before.lag[stage] != null && after.lag[stage] != null && after.at > before.at;
  return isKnown ? 1 - (after.lag[stage] - before.lag[stage]) / (after.at - before.at) : null;
}

/** Where several stages make the watermarks that reach one stage, the slowest of them holds it. */
function markHolders(stages) {
  const origins = [];
  for (const stage of stages) {
    const isOrigin = stage.subtasks.some(subtask => subtask.origin);
    const isActive = stage.subtasks.some(({ origin }) => origin && !origin.has_ended && !origin.is_idle);
    const all = isOrigin ? [stage].filter(() => isActive) : [...new Set(stage.inputs.flatMap(({ from }) => origins[from]))];
    const lowest = origin => Math.min(...origin.subtasks.map(one => one.origin)
      .filter(one => one && !one.has_ended && !one.is_idle).map(one => one.watermark ?? -Number.MAX_VALUE));
    all.sort((a, b) => lowest(a) - lowest(b));
    if (all.length > 1 && lowest(all[1]) - lowest(all[0]) > 1000) all[0].holdsWatermark = true;
    origins.push(all);
  }
}

export function digest({ program, job, back_pressure: verdict, history }) {
  const isAtWork = ['running', 'stuck', 'stopping'].includes(job.status.state);
  const hasEnded = ['finished', 'stopped', 'cancelled', 'failed'].includes(job.status.state);
  // The samples of an attempt that is over say nothing about the job now.
  const pressure = isAtWork ? verdict : { tasks: [] };
  const held = job.status.state === 'stuck' ? job.tasks.filter(task => task.holdup) : [];
  const stages = job.stages.map((info, id) => {
    const subtasks = job.subtasks.filter(subtask => subtask.stage === id);
    const lag = history.at(-1).lag[id];
    return {
      ...info,
      id,
      subtasks,
      lag,
      watermark: lag == null ? null : job.taken_at - lag,
      rate: isAtWork ? rateAt(history, history.length - 1, id) : null,
      pace: paceOf(history, id),
      isStuck: held.some(({ task, holdup }) => (holdup.stage == null ? task === info.task : holdup.stage === id)),
      total: field => sum(subtasks, subtask => subtask[field]),
      isSource: info.inputs.length === 0,
      isBottleneck: pressure.bottleneck?.stage === id && pressure.bottleneck.share != null,
      isStalled: job.diagnoses.some(diagnosis => diagnosis.stage === id),
      hasEnded: subtasks.length > 0 && subtasks.every(subtask => subtask.has_ended),
    };
  });
  if (isAtWork) markHolders(stages);
  const tasks = [...Map.groupBy(stages, stage => stage.task)].map(([id, own]) => {
    const subtasks = job.tasks.filter(task => task.head === own[0].id);
    const mean = sum(subtasks, subtask => subtask.records_in) / subtasks.length;
    return {
      id,
      stages: own,
      subtasks,
      name: own.map(stage => stage.name).join(' › '),
      pressure: pressure.tasks.find(task => task.task === id),
      isPreAggregated: job.parallelism > 1 && own[0].facts.includes('aggregates before the shuffle'),
      skew: mean > 0 && subtasks.length > 1 ? Math.max(...subtasks.map(subtask => subtask.records_in)) / mean : null,
    };
  });
  const lags = history.findLast(point => point.lag.some(lag => lag != null))?.lag.filter(lag => lag != null);
  const isReplay = lags?.every(lag => lag > REPLAY_LAG) ?? false;
  return { program, job, history, stages, tasks, bottleneck: pressure.bottleneck, isAtWork, hasEnded, isReplay };
}

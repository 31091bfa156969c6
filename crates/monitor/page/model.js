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

export function digest({ program, job, back_pressure: pressure, history }) {
  const stages = job.stages.map((info, id) => {
    const subtasks = job.subtasks.filter(subtask => subtask.stage === id);
    const lag = history.at(-1).lag[id];
    return {
      ...info,
      id,
      subtasks,
      lag,
      watermark: lag == null ? null : job.taken_at - lag,
      rate: rateAt(history, history.length - 1, id),
      total: field => sum(subtasks, subtask => subtask[field]),
      isSource: info.inputs.length === 0,
      isBottleneck: pressure.bottleneck?.stage === id && pressure.bottleneck.share != null,
      isStalled: job.diagnoses.some(diagnosis => diagnosis.stage === id),
      hasEnded: subtasks.length > 0 && subtasks.every(subtask => subtask.has_ended),
    };
  });
  const tasks = [...Map.groupBy(stages, stage => stage.task)].map(([id, own]) => {
    const subtasks = job.tasks.filter(task => task.head === own[0].id);
    const mean = sum(subtasks, subtask => subtask.records_in) / subtasks.length;
    return {
      id,
      stages: own,
      subtasks,
      name: own.map(stage => stage.name).join(' › '),
      pressure: pressure.tasks.find(task => task.task === id),
      skew: mean > 0 && subtasks.length > 1 ? Math.max(...subtasks.map(subtask => subtask.records_in)) / mean : null,
    };
  });
  return { program, job, history, stages, tasks, bottleneck: pressure.bottleneck };
}

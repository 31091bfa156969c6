// The tables: stages, tasks with their skew, checkpoints, splits, the job's own metrics, and one task's subtasks.

import { quantile, sum } from './model.js';
import { NONE, bytes, count, el, length, meter, percent, perSecond, plural, rough, time } from './text.js';

const CHECKPOINTS_SHOWN = 12;
const SPLITS_SHOWN = 100;
/** The most splits that a subtask reports. */
const SPLITS_REPORTED = 64;

/** A column is a heading and a function of a row. `<` before a heading sets it left. One with no value is left out. */
function table(rows, columns, attributes = () => ({})) {
  const filled = columns.map(([heading, of]) => ({ heading, cells: rows.map(of) }))
    .filter(({ cells }) => cells.some(cell => cell && cell !== NONE));
  const side = heading => (heading.startsWith('<') ? '.left' : '');
  return el('div.scroll', { tabindex: 0 }, el('table',
    el('thead', el('tr', filled.map(({ heading }) => el(`th${side(heading)}`, heading.replace('<', ''))))),
    el('tbody', rows.map((row, index) =>
      el('tr', attributes(row), filled.map(({ heading, cells }) => el(`td${side(heading)}`, cells[index] || NONE)))))));
}

const card = (id, title, hint, ...content) =>
  el('section', { id }, el('div.title', el('h2', title), el('span.hint', hint)), content);
const unlessZero = (value, format = count) => value > 0 && format(value);
const alarming = value => value > 0 && el('b.warning', count(value));
const named = stage => [el('b', stage.name), ' ', el('code', stage.place)];
const badge = ({ level, ratio } = {}) => level && el(`b.badge.${level}`, `${level} ${percent(ratio)}`);

function latency(subtasks) {
  const bound = quantile(subtasks.map(subtask => subtask.latency).filter(Boolean), 0.99);
  return bound && (bound === Infinity ? '> 1 min' : `≤ ${length(bound * 1000)}`);
}

/** The columns of rows that each add up some subtasks. */
const total = field => row => sum(row.subtasks, subtask => subtask[field]);
const hitRate = row => Math.max(0, 1 - total('state_disk_reads')(row) / Math.max(1, total('records_in')(row)));
const holdings = [
  ['Late', row => alarming(total('late_records')(row))],
  ['Dead letters', row => alarming(total('dead_letters')(row))],
  ['Unread', row => unlessZero(total('records_behind')(row))],
  ['Keys', row => unlessZero(total('keys')(row))],
  ['Timers', row => unlessZero(total('event_timers')(row) + total('processing_timers')(row))],
  ['State', row => unlessZero(total('state_bytes')(row), bytes)],
  ['On disk', row => unlessZero(total('state_disk_bytes')(row), bytes)],
  ['Hit rate', row => total('state_disk_bytes')(row) > 0 && percent(hitRate(row))],
  ['Latency p99', row => latency(row.subtasks)],
];
const records = [
  ['Records in', row => count(total('records_in')(row))],
  ['Records out', row => count(total('records_out')(row))],
];

function stagesCard({ stages, job, isReplay }) {
  return card('stages', 'Stages', 'Over all subtasks. Times are in UTC.', table(stages, [
    ['<Stage', named],
    ['Task', stage => `${stage.task}`],
    ['Rate', stage => perSecond(stage.rate)],
    ...records,
    ['Watermark', stage => (stage.hasEnded ? 'ended' : time(stage.watermark, job.taken_at))],
    ['Lag', stage => !isReplay && length(stage.lag)],
    ...holdings,
  ], stage => ({ 'data-task': stage.task })));
}

function skewCard({ tasks }) {
  const bars = ({ subtasks }) => {
    const most = Math.max(1, ...subtasks.map(subtask => subtask.records_in));
    return el('span.bars', subtasks.map(({ subtask, records_in: records }) =>
      el('i', { style: { height: `${(records / most) * 100}%` }, title: `subtask ${subtask}: ${plural(records, 'record')}` })));
  };
  return card('skew', 'Skew', 'The records of the fullest subtask, against the mean', table(tasks, [
    ['<Task', task => [el('span.hint', `${task.id} `), task.stages[0].name, task.isPreAggregated && el('span.hint', ', in partial aggregates')]],
    ['<Records by subtask', bars],
    ['Skew', ({ skew, subtasks }) => skew && el(skew >= 1.5 && subtasks.some(one => one.records_in > 1000) ? 'b.warning' : 'span', `${skew.toFixed(2)}×`)],
    ['Busy', task => percent(task.pressure?.busy)],
    ['Back-pressure', task => badge(task.pressure)],
  ], task => ({ 'data-task': task.id })));
}

function checkpointsCard({ job }) {
  const status = ({ failure, ended_at: end }) =>
    failure != null ? el('span.bad.wrapped', `failed: ${failure}`)
      : end == null ? el('b.badge', 'under way') : el('b.badge.good', 'completed');
  const hint = `${count(job.checkpoints_completed)} completed, ${count(job.checkpoints_failed)} failed`
    + (job.checkpoints.length > CHECKPOINTS_SHOWN ? `. These are the last ${CHECKPOINTS_SHOWN}` : '');
  return card('checkpoints', 'Checkpoints', hint, job.checkpoints.length === 0
    ? el('p.empty', !job.takes_checkpoints ? 'This job takes none, because it has no --checkpoint-dir.'
      : job.resumed_from ? `None since it resumed from checkpoint ${job.resumed_from.checkpoint}.` : 'None so far.')
    : table(job.checkpoints.slice(-CHECKPOINTS_SHOWN).reverse(), [
      ['<Number', checkpoint => `${checkpoint.id}`],
      ['Ended', checkpoint => time(checkpoint.ended_at, job.taken_at)],
      ['Duration', checkpoint => length(checkpoint.duration)],
      ['Written', checkpoint => checkpoint.duration != null && bytes(checkpoint.bytes)],
      ['Start delay', checkpoint => length(checkpoint.start_delay)],
      ['Alignment', checkpoint => length(checkpoint.alignment)],
      ['<Status', status],
    ]));
}

function splitsCard({ job, stages, isAtWork }) {
  if (!isAtWork) return null;
  const splits = job.subtasks.flatMap(({ stage, origin }) => (origin?.splits ?? []).map(split => ({ ...split, stage })));
  const rank = split => split.watermark ?? -Number.MAX_VALUE;
  splits.sort((a, b) => (a.state.Idle != null) - (b.state.Idle != null) || rank(a) - rank(b));
  const state = ({ state }) => {
    const quiet = job.taken_at - (state.Silent ?? state.Idle ?? job.taken_at);
    if (state.Idle != null) return `idle, silent for ${length(quiet)}`;
    return quiet > 5000 ? el('b.warning', `silent for ${length(quiet)}`) : state === 'Unread' ? 'not read yet' : 'flowing';
  };
  const hasMore = job.subtasks.some(({ origin }) => origin?.splits.length >= SPLITS_REPORTED);
  const hint = `${Math.min(splits.length, SPLITS_SHOWN)} of ${hasMore ? 'at least ' : ''}${count(splits.length)}. Those that delay the watermark come first`;
  return splits.length > 0 && card('splits', 'Splits', hint, table(splits.slice(0, SPLITS_SHOWN), [
    ['<Source', split => stages[split.stage].name],
    ['<Split', split => el('span.wrapped', split.id)],
    ['Watermark', split => time(split.watermark, job.taken_at)],
    ['Unread', split => count(split.records_behind)],
    ['<State', state],
  ]));
}

function customCard({ job, stages }) {
  const value = all => {
    const values = all.map(metric => Object.values(metric.value)[0]);
    if ('Counter' in all[0].value) return count(sum(values, value => value));
    if ('Gauge' in all[0].value) return values.map(rough).join(' · ');
    const seen = sum(values, histogram => histogram.count);
    return `${plural(seen, 'value')}, mean ${rough(seen ? sum(values, histogram => histogram.sum) / seen : null)}`;
  };
  const rows = [...Map.groupBy(job.custom, metric => `${metric.name} ${metric.stage}`).values()];
  return rows.length > 0 && card('custom', 'The job’s own metrics', 'A gauge has a value for each subtask', table(rows, [
    ['<Name', ([metric]) => el('b', metric.name)],
    ['<Stage', ([metric]) => stages[metric.stage].name],
    ['<Kind', ([metric]) => Object.keys(metric.value)[0].toLowerCase()],
    ['Value', value],
  ]));
}

export function drawTables(model) {
  const [left, right] = [[skewCard(model), customCard(model)], [checkpointsCard(model)]];
  (model.tasks.length > model.job.checkpoints.slice(-CHECKPOINTS_SHOWN).length ? right : left).push(splitsCard(model));
  return [stagesCard(model), el('div.pair', el('div.stack', left), el('div.stack', right))];
}

export function drawDetail({ job }, task) {
  const share = (subtask, field) => subtask.samples && subtask.samples[field] / subtask.samples.total;
  const timeIn = (stage, subtask) =>
    task.subtasks.find(own => own.subtask === subtask)?.samples?.stages.find(([id]) => id === stage.id)?.[1];
  const rows = task.stages.flatMap(stage => stage.subtasks.map(one => ({ stage, one, subtasks: [one] })));
  return card('subtasks', `Task ${task.id}`, task.name,
    el('button', { id: 'close', 'aria-label': 'Close this task' }, 'Close'),
    task.isPreAggregated && el('p.empty', `${task.stages[0].name} adds records up before the shuffle. So a subtask receives partial aggregates, and its records are counted on the worker that read them.`),
    table(task.subtasks, [
      ['<Subtask', subtask => `${subtask.subtask}`],
      [task.isPreAggregated ? 'Partial aggregates received' : 'Records read', subtask => count(subtask.records_in)],
      ['Last round', subtask => meter(share(subtask, 'busy'), share(subtask, 'blocked'))],
      ['Busy', subtask => length(subtask.busy)],
      ['Back-pressured', subtask => length(subtask.back_pressured)],
      ['Idle', subtask => length(subtask.idle)],
      ['Checkpoint start delay', subtask => length(subtask.checkpoint_start_delay)],
      ['Alignment', subtask => length(subtask.checkpoint_alignment)],
    ]),
    table(rows, [
      ['<Stage', row => named(row.stage)],
      ['Subtask', row => `${row.one.subtask}`],
      ['Of busy time', row => percent(timeIn(row.stage, row.one.subtask))],
      ...records,
      ['Watermark', ({ one }) => (one.has_ended ? 'ended' : time(one.watermark, job.taken_at) + (one.is_idle ? ', idle' : ''))],
      ['Next timer', ({ one }) => time(one.next_timer?.[0], job.taken_at)],
      ...holdings,
    ]));
}

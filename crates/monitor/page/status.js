// The top of the page: the job's state, its totals, and what is wrong with it.

import { sum } from './model.js';
import { NONE, bytes, count, dated, el, length, percent, perSecond, plural, rough, time } from './text.js';

/** The name and the tone of each state. */
const STATES = {
  starting: ['Starting', 'info'],
  waiting_for_peers: ['Waiting for peers', 'info'],
  restoring: ['Restoring', 'info'],
  running: ['Running', 'good'],
  stuck: ['Stuck', 'bad'],
  restarting: ['Restarting', 'warning'],
  stopping: ['Stopping', 'info'],
  finished: ['Finished', 'good'],
  stopped: ['Stopped', 'info'],
  cancelled: ['Cancelled', 'warning'],
  failed: ['Failed', 'bad'],
};
const HEADINGS = {
  SilentInput: 'Silent input',
  AllInputsIdle: 'All inputs idle',
  TimeStandsStill: 'Time stands still',
  HeldUp: 'Watermark held up',
  MostlyLate: 'Most records late',
  WrongTimeUnit: 'Wrong time unit',
  FallingBehind: 'Falling behind',
};

const wholeSeconds = millis => length(Math.max(1000, Math.round(millis / 1000) * 1000));

export function stateOf({ job, hasEnded }, isReachable) {
  const { state, restarts_at: due } = job.status;
  if (!isReachable && !hasEnded) return [`No answer since ${time(job.taken_at)} UTC`, 'bad'];
  const [name, tone] = STATES[state];
  return [due == null ? name : `${name} in ${Math.max(0, Math.ceil((due - job.taken_at) / 1000))} s`, tone];
}

export function summary(model, isReachable) {
  const { program, job, tasks, hasEnded } = model;
  const facts = [
    `${hasEnded ? 'ran for' : 'up'} ${wholeSeconds(job.taken_at - job.started_at)}`,
    `parallelism ${job.parallelism}`,
    plural(tasks.length, 'task'),
    plural(job.restarts, 'restart'),
  ];
  const [state, tone] = stateOf(model, isReachable);
  return [el('h1', program), el(`b.badge.${tone}`, { id: 'state' }, state), el('span.hint', facts.join('  ·  '))];
}

export function tiles({ job, stages, tasks, bottleneck, isAtWork, hasEnded, isReplay }) {
  const tile = (title, value, note, tone) =>
    el('div.tile', el('span', title), el(`b.${tone || ''}`, value), el('span', note));
  const since = job.resumed_from ? `since checkpoint ${job.resumed_from.checkpoint}` : 'in all';
  const flow = (title, own) => {
    const total = count(sum(own, stage => stage.total('records_in')));
    return hasEnded ? tile(title, total, since) : tile(title, isAtWork ? perSecond(sum(own, stage => stage.rate)) : NONE, `${total} ${since}`);
  };
  const most = of => stages.filter(stage => of(stage) != null).sort((a, b) => of(b) - of(a))[0];
  const [behind, tone] = [most(stage => stage.lag), job.diagnoses.length && 'warning'];
  const worst = tasks.map(task => task.pressure).filter(Boolean).sort((a, b) => b.ratio - a.ratio)[0];
  const [last, failures] = [job.checkpoints.findLast(checkpoint => checkpoint.duration != null), job.checkpoints_failed_in_a_row];
  const age = last ? `${bytes(last.bytes)}, ${wholeSeconds(job.taken_at - last.ended_at)} ago` : job.takes_checkpoints ? 'none in this run' : 'not taken';
  // A record can be late at several stages, so their sum could be more than was read.
  const [latest, dead] = [most(stage => stage.total('late_records')), sum(stages, stage => stage.total('dead_letters'))];
  const late = latest.total('late_records');
  return [
    flow('Read', stages.filter(stage => stage.isSource)),
    flow('Written', stages.filter(stage => stage.is_sink)),
    isReplay && behind
      ? tile('Event time', dated(behind.watermark).split(' ')[0], [time(behind.watermark), behind.pace != null && `, ${rough(behind.pace)}× the clock`], tone)
      : tile('Watermark lag', length(behind?.lag), behind ? `at ${behind.name}` : 'no watermark', tone),
    tile('Back-pressure', worst?.level ?? NONE, !isAtWork ? 'not running' : !worst ? 'sampling' : bottleneck ? `from ${bottleneck.info.name}` : 'no bottleneck', worst?.level),
    failures ? tile('Last checkpoint', 'Failed', `${count(failures)} in a row`, 'bad') : tile('Last checkpoint', length(last?.duration), age),
    tile('Late records', count(late), [late > 0 && `most at ${latest.name}, `, plural(dead, 'dead letter')], late + dead && 'warning'),
  ];
}

export function findings(model, isReachable) {
  const { job, bottleneck, isAtWork } = model;
  const { status, last_failure: failure, resumed_from: origin } = job;
  const finding = (tone, heading, text) => el(`div.finding.${tone}`, el('b', heading), el('span', text));
  const blame = ({ info, subtask, busy, share }) => (share == null
    ? `Task ${info.task}, which starts with ${info.name} (${info.place}): subtask ${subtask} is held by one long call.`
    : `${info.name} (${info.place}): subtask ${subtask} is busy ${percent(busy)} of the time, and spends ${percent(share)} of that in this stage.`);
  const [state, tone] = stateOf(model, true);
  if (!isReachable && !model.hasEnded) {
    return [finding('bad', 'No answer', 'The process has gone or cannot be reached. These are its last figures.')];
  }
  const cause = job.checkpoints.findLast(checkpoint => checkpoint.failure != null)?.failure;
  return [
    status.detail && finding(tone, state, status.detail.replace(/^(its?|subtask) /, word => word[0].toUpperCase() + word.slice(1))),
    job.checkpoints_failed_in_a_row > 0 && finding('bad', 'Checkpoints fail', `${count(job.checkpoints_failed_in_a_row)} in a row: ${cause}`),
    ...job.diagnoses.map(({ kind, message }) => finding('warning', HEADINGS[kind] ?? kind, message)),
    bottleneck && finding('limit', 'Bottleneck', blame(bottleneck)),
    failure && !['restarting', 'failed'].includes(status.state) && finding('past',
      isAtWork || model.hasEnded ? 'Recovered' : 'Last failure', `It failed at ${time(failure.at, job.taken_at)} UTC: ${failure.message}`),
    origin && (isAtWork || model.hasEnded) && finding('past', 'Resumed', `From checkpoint ${origin.checkpoint} at ${origin.location}. Totals count from there.`),
  ];
}

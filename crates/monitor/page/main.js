// Fetches the job's figures once a second, and draws the page.

import { MOST_SERIES, drawChart } from './charts.js';
import { drawGraph } from './graph.js';
import { digest, rateAt, sum } from './model.js';
import { drawDetail, drawTables } from './tables.js';
import { NONE, bytes, count, el, length, percent, perSecond, plural, rough, show, time } from './text.js';

const HEADINGS = {
  SilentInput: 'Silent input',
  AllInputsIdle: 'All inputs idle',
  TimeStandsStill: 'Time stands still',
  HeldUp: 'Watermark held up',
  MostlyLate: 'Most records late',
  WrongTimeUnit: 'Wrong time unit',
};

const part = id => document.getElementById(id);
const view = { selected: null, isZoomed: false, pointer: null, isReachable: true };
let model = null;

function summary({ program, job, tasks }) {
  const facts = [
    `up ${length(Math.round((job.taken_at - job.started_at) / 1000) * 1000)}`,
    `parallelism ${job.parallelism}`,
    plural(tasks.length, 'task'),
    plural(job.restarts, 'restart'),
  ];
  const state = view.isReachable ? el('b.badge.good', 'Running') : el('b.badge.bad', `No answer since ${time(job.taken_at)} UTC`);
  return [el('h1', program), state, el('span.hint', facts.join('  ·  '))];
}

function tiles({ job, stages, tasks, bottleneck }) {
  const tile = (title, value, note, tone) =>
    el('div.tile', el('span', title), el(`b.${tone || ''}`, value), el('span', note));
  const flow = (title, own) =>
    tile(title, perSecond(sum(own, stage => stage.rate)), `${count(sum(own, stage => stage.total('records_in')))} in all`);
  const behind = stages.filter(stage => stage.lag != null).sort((a, b) => b.lag - a.lag)[0];
  const worst = tasks.map(task => task.pressure).filter(Boolean).sort((a, b) => b.ratio - a.ratio)[0];
  const last = job.checkpoints.findLast(checkpoint => checkpoint.duration != null);
  const [late, dead] = ['late_records', 'dead_letters'].map(field => sum(stages, stage => stage.total(field)));
  return [
    flow('Read', stages.filter(stage => stage.isSource)),
    flow('Written', stages.filter(stage => stage.is_sink)),
    tile('Watermark lag', length(behind?.lag), behind ? `at ${behind.name}` : 'no watermark', job.diagnoses.length && 'warning'),
    tile('Back-pressure', worst?.level ?? NONE, !worst ? 'sampling' : bottleneck ? `from ${bottleneck.info.name}` : 'no bottleneck', worst?.level),
    tile('Last checkpoint', length(last?.duration), last ? `${bytes(last.bytes)}, ${length(Math.max(1000, Math.round((job.taken_at - last.ended_at) / 1000) * 1000))} ago` : 'none so far'),
    tile('Late records', count(late), plural(dead, 'dead letter'), late + dead && 'warning'),
  ];
}

function findings({ job, bottleneck }) {
  const finding = (tone, heading, text) => el(`div.finding.${tone}`, el('b', heading), el('span', text));
  const blame = ({ info, subtask, busy, share }) => (share == null
    ? `Task ${info.task}, which starts with ${info.name} (${info.place}): subtask ${subtask} is held by one long call.`
    : `${info.name} (${info.place}): subtask ${subtask} is busy ${percent(busy)} of the time, and spends ${percent(share)} of that in this stage.`);
  const failure = job.last_failure;
  return [
    ...job.diagnoses.map(({ kind, message }) => finding('warning', HEADINGS[kind] ?? kind, message)),
    bottleneck && finding('limit', 'Bottleneck', blame(bottleneck)),
    failure && finding('bad', 'Last failure', `${time(failure.at, job.taken_at)} UTC: ${failure.message}`),
  ];
}

/** They show the selected task's stages, or else the ends of the job and the stages that wait for event time. */
function charts({ stages, history }, selected) {
  const draw = (id, chosen, valueAt, scale) => {
    const series = chosen.slice(0, MOST_SERIES).map(({ id, name }) => ({
      name: stages.some(other => other.name === name && other.id !== id) ? `${name} [${id}]` : name,
      values: history.map((_, index) => valueAt(index, id)),
    }));
    const [times, pointer] = [history.map(point => point.at), view.pointer?.id === id ? view.pointer.x : null];
    show(part(id), series.length
      ? drawChart({ times, series, pointer, width: part(id).clientWidth, ...scale })
      : el('p.empty', 'No watermark so far.'));
  };
  const ends = [...stages.filter(stage => stage.isSource), ...stages.filter(stage => stage.is_sink)];
  draw('throughput', selected?.stages ?? ends, (index, id) => rateAt(history, index, id), { format: rough });
  const timed = (selected?.stages ?? stages.filter(stage => stage.isSource || stage.is_sink || stage.isStalled))
    .filter(stage => history.some(point => point.lag[stage.id] != null));
  // Where there are too many, those that lag by a larger power of ten come first, which seldom changes the order.
  const magnitude = stage => Math.floor(Math.log10(Math.max(1000, stage.lag ?? 0)));
  timed.sort((a, b) => magnitude(b) - magnitude(a));
  draw('lag', timed, (index, id) => history[index].lag[id], { format: length, units: [1, 1e3, 6e4, 36e5, 864e5, 315576e5] });
}

function draw() {
  if (!model) return;
  const selected = model.tasks[view.selected];
  document.title = `${model.program} · millstream`;
  document.body.classList.toggle('stale', !view.isReachable);
  show(part('summary'), summary(model));
  show(part('tiles'), tiles(model));
  show(part('findings'), findings(model));
  const [graph, isLarge] = drawGraph(model, part('graph').clientWidth - 32, view);
  show(part('graph'), graph);
  Object.assign(part('zoom'), { hidden: !isLarge, textContent: view.isZoomed ? 'Fit' : 'Full size' });
  show(part('detail'), selected && drawDetail(model, selected));
  show(part('tables'), drawTables(model));
  charts(model, selected);
}

function select(event) {
  const task = event.target.closest('[data-task]')?.dataset.task;
  if (task == null) return;
  event.preventDefault();
  view.selected = view.selected === +task ? null : +task;
  draw();
  part('subtasks')?.scrollIntoView({ block: 'nearest', behavior: 'smooth' });
}

async function poll() {
  setTimeout(poll, 1000);
  if (document.hidden && model) return;
  const answer = await fetch('api/job', { signal: AbortSignal.timeout(5000) }).then(reply => reply.json()).catch(() => undefined);
  view.isReachable = answer !== undefined;
  if (answer) model = digest(answer);
  draw();
}

addEventListener('resize', draw);
addEventListener('click', select);
addEventListener('keydown', event => ['Enter', ' '].includes(event.key) && select(event));
part('zoom').addEventListener('click', () => ((view.isZoomed = !view.isZoomed), draw()));
for (const id of ['throughput', 'lag']) {
  const point = pointer => ((view.pointer = pointer), model && charts(model, model.tasks[view.selected]));
  part(id).addEventListener('pointermove', event => point({ id, x: event.clientX - part(id).getBoundingClientRect().left }));
  part(id).addEventListener('pointerleave', () => point(null));
}
poll();

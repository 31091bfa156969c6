// Fetches the job's figures as they are renewed, and draws the page.

import { MOST_SERIES, drawChart } from './charts.js';
import { drawGraph } from './graph.js';
import { digest, rateAt } from './model.js';
import { findings, stateOf, summary, tiles } from './status.js';
import { drawDetail, drawTables } from './tables.js';
import { dated, el, length, rough, show } from './text.js';

const TIME_UNITS = [1, 1e3, 6e4, 36e5, 864e5, 315576e5];

const part = id => document.getElementById(id);
const taskInAddress = () => /^#task-(\d+)$/.exec(location.hash)?.slice(1).map(Number)[0] ?? null;
const view = { selected: taskInAddress(), isZoomed: false, pointer: null, isReachable: true };
/** The colour of each stage that a chart shows. A stage keeps its colour while it is shown. */
const colours = { throughput: new Map(), lag: new Map() };
let model = null;

function colour(id, shown) {
  const own = colours[id];
  [...own.keys()].filter(stage => !shown.includes(stage)).forEach(stage => own.delete(stage));
  for (const stage of shown.filter(stage => !own.has(stage))) {
    own.set(stage, [...Array(MOST_SERIES).keys()].find(free => ![...own.values()].includes(free)));
  }
  return own;
}

/** They show the selected task's stages, or else the ends of the job and the stages that wait for event time. */
function charts({ stages, history, isReplay }, selected) {
  const draw = (id, chosen, valueAt, scale) => {
    const shown = chosen.slice(0, MOST_SERIES).sort((a, b) => a.id - b.id);
    const palette = colour(id, shown.map(stage => stage.id));
    const series = shown.map(({ id, name }) => ({
      colour: palette.get(id),
      name: stages.some(other => other.name === name && other.id !== id) ? `${name} [${id}]` : name,
      values: history.map((_, index) => valueAt(index, id)),
    }));
    const [times, pointer] = [history.map(point => point.at), view.pointer?.id === id ? view.pointer.x : null];
    show(part(id), series.length
      ? drawChart({ times, series, pointer, width: part(id).clientWidth, ...scale })
      : el('p.empty', 'No watermark so far.'));
  };
  const ends = [...stages.filter(stage => stage.isSource), ...stages.filter(stage => stage.is_sink)];
  draw('throughput', selected?.stages ?? ends, (index, id) => rateAt(history, index, id), { label: 'Records a second', format: rough });
  const timed = (selected?.stages ?? stages.filter(stage => stage.isSource || stage.is_sink || stage.isStalled))
    .filter(stage => history.some(point => point.lag[stage.id] != null));
  // Where there are too many, those that lag by a larger power of ten come first, which seldom changes the order.
  const magnitude = stage => Math.floor(Math.log10(Math.max(1000, stage.lag ?? 0)));
  timed.sort((a, b) => magnitude(b) - magnitude(a));
  const title = isReplay ? ['Event time', 'The lowest watermark, since the input is old'] : ['Watermark lag', 'The clock less the lowest watermark'];
  show(part('lag-title'), el('h2', title[0]), el('span.hint', title[1]));
  const watermarkAt = (index, id) => (history[index].lag[id] == null ? null : history[index].at - history[index].lag[id]);
  if (isReplay) draw('lag', timed, watermarkAt, { label: title[0], format: dated, units: TIME_UNITS, isAbsolute: true });
  else draw('lag', timed, (index, id) => history[index].lag[id], { label: title[0], format: length, units: TIME_UNITS });
}

function draw() {
  if (!model) return;
  const selected = model.tasks[view.selected];
  document.title = `${stateOf(model, view.isReachable)[0]} · ${model.program}`;
  document.body.classList.toggle('stale', !view.isReachable && !model.hasEnded);
  show(part('summary'), summary(model, view.isReachable));
  show(part('findings'), findings(model, view.isReachable));
  show(part('tiles'), tiles(model));
  const [graph, isLarge] = drawGraph(model, part('graph').clientWidth - 32, view);
  show(part('graph'), graph);
  Object.assign(part('zoom'), { hidden: !isLarge, textContent: view.isZoomed ? 'Fit' : 'Full size' });
  show(part('detail'), selected && drawDetail(model, selected));
  show(part('tables'), drawTables(model));
  charts(model, selected);
}

function choose(task) {
  view.selected = task;
  history.replaceState(null, '', task == null ? location.pathname : `#task-${task}`);
  draw();
  part('subtasks')?.scrollIntoView({ block: 'nearest', behavior: 'smooth' });
}

function select(event) {
  const task = event.target.closest('[data-task]')?.dataset.task;
  if (task == null && event.target.id !== 'close') return;
  event.preventDefault();
  choose(task == null || view.selected === +task ? null : +task);
}

/** The server answers when it has an overview with another number, so one request is always under way. */
async function poll(after) {
  const answer = await fetch(`api/job?after=${after}`, { signal: AbortSignal.timeout(5000) }).then(reply => reply.json()).catch(() => null);
  if (answer) poll(answer.number);
  else setTimeout(poll, 1000, 0);
  view.isReachable = answer != null;
  if (answer) model = digest(answer);
  draw();
}

addEventListener('resize', draw);
addEventListener('click', select);
addEventListener('keydown', event => ['Enter', ' '].includes(event.key) && select(event));
addEventListener('keydown', event => event.key === 'Escape' && choose(null));
addEventListener('hashchange', () => choose(taskInAddress()));
part('zoom').addEventListener('click', () => ((view.isZoomed = !view.isZoomed), draw()));
for (const id of ['throughput', 'lag']) {
  const point = pointer => ((view.pointer = pointer), model && charts(model, model.tasks[view.selected]));
  part(id).addEventListener('pointermove', event => point({ id, x: event.clientX - part(id).getBoundingClientRect().left }));
  part(id).addEventListener('pointerleave', () => point(null));
}
poll(0);

// The job graph: tasks in columns from the sources to the sinks, and exchanges as arrows between them.

import { sum } from './model.js';
import { dated, el, length, meter, percent, perSecond } from './text.js';

const ROUTES = { Forward: '', Key: 'by key', Rebalance: 'rebalance', Broadcast: 'broadcast', Global: 'global' };
const ROOMY = { width: 262, gap: 96, row: 40 };
const COMPACT = { width: 196, gap: 72, row: 25 };
const [HEAD, FOOT, SPACING, MARGIN] = [29, 26, 18, 5];
/** Below this, text cannot be read, so the graph scrolls instead. */
const SMALLEST_SCALE = 0.55;

/** A narrower screen shows the graph at full size, and scrolls. */
const NARROW = 640;

/** A box for each run of fused stages that follow each other. Where a task forks, each branch gets a box of its own. */
function boxes(tasks, stages) {
  const fusedAfter = stage => tasks[stage.task].stages.slice(1).filter(other => other.inputs[0].from === stage.id);
  const [nodes, nodeOf] = [[], []];
  for (const stage of stages) {
    const [task, input] = [tasks[stage.task], stages[stage.inputs[0]?.from]];
    const isBranch = stage !== task.stages[0];
    if (isBranch && fusedAfter(input).length === 1) nodeOf[stage.id] = nodeOf[input.id];
    else nodes.push(nodeOf[stage.id] = { task, isBranch, stages: [], before: [], after: [] });
    nodeOf[stage.id].stages.push(stage);
  }
  return [nodes, nodeOf];
}

/** Puts each box in a column. An edge that crosses columns gets a slot in each, so that it passes no box. */
function arrange({ tasks, stages }) {
  const [nodes, nodeOf] = boxes(tasks, stages);
  const edges = nodes.flatMap(to => to.stages[0].inputs.map(({ from, route }) =>
    ({ route: to.isBranch ? 'Forward' : route, stage: stages[from], from: nodeOf[from], to })));
  const loops = stages.filter(stage => stage.loops_to != null).map(tail => [nodeOf[tail.id], nodeOf[tail.loops_to]]);
  for (const node of nodes) node.column = Math.max(0, ...edges.filter(e => e.to === node).map(e => e.from.column + 1));
  for (const node of nodes.filter(node => node.column === 0)) {
    const readers = edges.filter(edge => edge.from === node).map(edge => edge.to.column - 1);
    if (readers.length) node.column = Math.min(...readers);
  }
  for (const edge of edges) {
    const slot = (_, index) => ({ column: edge.from.column + 1 + index, before: [], after: [] });
    edge.slots = Array.from({ length: edge.to.column - edge.from.column - 1 }, slot);
    nodes.push(...edge.slots);
    [edge.from, ...edge.slots, edge.to].reduce((a, b) => (a.after.push(b), b.before.push(a), b));
  }
  const columns = [];
  nodes.forEach(node => (columns[node.column] ??= []).push(node));
  return { nodes, edges, loops, columns };
}

/** Moves the nodes of a column as near to their neighbours as they can get without overlapping. */
function settle(column, side) {
  for (const node of column) node.wish = node[side].length ? sum(node[side], other => other.y) / node[side].length : node.y;
  const groups = [];
  for (const node of column.sort((a, b) => a.wish - b.wish)) {
    let group = { nodes: [node], height: node.height + SPACING, top: node.wish - node.height / 2 };
    while (groups.length && groups.at(-1).top + groups.at(-1).height > group.top) {
      const above = groups.pop();
      const nodes = [...above.nodes, ...group.nodes];
      const top = (above.top * above.nodes.length + (group.top - above.height) * group.nodes.length) / nodes.length;
      group = { nodes, top, height: above.height + group.height };
    }
    groups.push(group);
  }
  for (let { nodes, top } of groups) {
    for (const node of nodes) [node.y, top] = [top + node.height / 2, top + node.height + SPACING];
  }
}

function place({ nodes, columns }, size) {
  for (const node of nodes) {
    node.height = node.task ? HEAD + node.stages.length * size.row + FOOT : 0;
    [node.x, node.y] = [MARGIN + node.column * (size.width + size.gap), 0];
  }
  for (let sweep = 0; sweep < 4; sweep++) {
    columns.forEach(column => settle(column, 'before'));
    columns.toReversed().forEach(column => settle(column, 'after'));
  }
  columns.forEach(column => settle(column, 'before'));
  const top = Math.min(...nodes.map(node => node.y - node.height / 2));
  nodes.forEach(node => (node.y += MARGIN - top));
  return Math.max(...nodes.map(node => node.y + node.height / 2)) + MARGIN;
}

function drawEdge(edge, edges, size) {
  const { from, to, slots, stage, route } = edge;
  const cameFrom = edge => (edge.slots.at(-1) ?? edge.from).y;
  const siblings = edges.filter(other => other.to === to).sort((a, b) => cameFrom(a) - cameFrom(b));
  const pitch = Math.min(16, (HEAD + size.row) / siblings.length);
  const end = to.y - to.height / 2 + HEAD + size.row / 2 + (siblings.indexOf(edge) - (siblings.length - 1) / 2) * pitch;
  let [x, y] = [from.x + size.width, from.y - from.height / 2 + HEAD + (from.stages.indexOf(stage) + 0.5) * size.row];
  let d = `M${x},${y}`;
  for (const [left, right, level] of [...slots.map(s => [s.x, s.x + size.width, s.y]), [to.x - 18, to.x - 6, end]]) {
    d += `C${(x + left) / 2},${y} ${(x + left) / 2},${level} ${left},${level}H${right}`;
    [x, y] = [right, level];
  }
  const blocked = !to.isBranch && from.task.pressure?.level === 'HIGH' ? '.blocked' : '';
  const isFromAbove = cameFrom(edge) < end - 30;
  return {
    shapes: [el(`path.edge.${route}${blocked}`, { d }), el(`path.arrow${blocked}`, { d: `M${to.x},${end}l-8,-4.5v9z` })],
    label: siblings.find(other => other.route === route) === edge
      && el('text.route', { x: to.x - 8, y: end + (isFromAbove && siblings.length === 1 ? 17 : -9) }, ROUTES[route] ?? route),
  };
}

/** The way back from the end of a loop to its start runs below all boxes, at `level`. */
function drawLoop([tail, head], level, size) {
  const [from, to] = [tail.x + size.width / 2, head.x + size.width / 2];
  const end = head.y + head.height / 2;
  return [
    el('path.edge.loop', { d: `M${from},${tail.y + tail.height / 2}V${level}H${to}V${end + 6}` }),
    el('path.arrow', { d: `M${to},${end}l-4.5,8h9z` }),
    el('text.route', { x: to + 76, y: level - 5 }, 'next round'),
  ];
}

function drawStage(stage, size, isReplay) {
  const tone = stage.isStuck ? '.bad' : stage.isBottleneck ? '.limit' : stage.isStalled || stage.holdsWatermark ? '.warning' : '';
  const isTimed = stage.lag != null && (stage.isSource || stage.total('event_timers') > 0);
  const [, note] = [
    [stage.isStuck, 'stuck'],
    [stage.isBottleneck, 'bottleneck'],
    [stage.holdsWatermark, 'holds the watermark'],
    [stage.isStalled, 'needs attention'],
    [stage.hasEnded, 'ended'],
    [isTimed, isReplay ? dated(stage.watermark).slice(0, 16) : `lag ${length(stage.lag)}`],
  ].find(([applies]) => applies) ?? [];
  const title = [`${stage.name}: ${stage.kind} at ${stage.place}`, ...stage.facts, note ?? ''].join('\n');
  return el(`div.stage${tone}`, { title },
    el('div', el('b', stage.name), el('span', perSecond(stage.rate))),
    size === ROOMY && el('div', el('code', stage.place.split(/[\\/]/).at(-1)), el('small', note)));
}

function drawTask({ task, stages, isBranch, x, y, height }, size, selected, { isAtWork, isReplay }) {
  const { level, ratio, busy } = task.pressure ?? {};
  const style = { left: `${x}px`, top: `${y - height / 2}px`, width: `${size.width}px`, height: `${height}px` };
  const attributes = { style, 'data-task': task.id, tabindex: 0, role: 'button', 'aria-pressed': selected === task.id };
  return el(`div.task.${level ?? ''}.${selected === task.id ? 'selected' : ''}`, attributes,
    el('div.head',
      el('span', el('b', `Task ${task.id}`), el('span.hint', isBranch ? ' branch' : task.subtasks.length > 0 && ` × ${task.subtasks.length}`)),
      isAtWork && el('b.badge', level ? `${level} ${percent(ratio)}` : 'sampling')),
    stages.map(stage => drawStage(stage, size, isReplay)),
    el('div.foot', meter(busy, ratio), ratio > busy ? `blocked ${percent(ratio)}` : `busy ${percent(busy)}`));
}

/** Returns the graph, and whether it is too wide to be shown at full size. */
export function drawGraph(model, room, { selected, isZoomed }) {
  const graph = arrange(model);
  const widthIn = size => graph.columns.length * (size.width + size.gap) - size.gap + 2 * MARGIN;
  const isCrowded = widthIn(ROOMY) * 0.85 > room || graph.columns.some(column => sum(column, n => n.stages?.length) > 12);
  const isLarge = isCrowded && room >= NARROW;
  const size = isLarge && !isZoomed ? COMPACT : ROOMY;
  const [width, bottom] = [widthIn(size), place(graph, size)];
  const height = bottom + (graph.loops.length ? 28 : 0);
  const scale = isZoomed || room < NARROW ? 1 : Math.max(SMALLEST_SCALE, Math.min(1, room / width));
  const edges = graph.edges.map(edge => drawEdge(edge, graph.edges, size));
  const box = scale => ({ width: `${Math.floor(width * scale)}px`, height: `${height * scale}px` });
  const canvas = el(`div.canvas.${size === COMPACT ? 'compact' : ''}`, { style: { ...box(1), transform: `scale(${scale})` } },
    el('svg', { width, height }, edges.map(edge => edge.shapes), edges.map(edge => edge.label),
      graph.loops.map(loop => drawLoop(loop, bottom + 22, size))),
    graph.nodes.filter(node => node.task).map(node => drawTask(node, size, selected, model)));
  return [el('div.frame', { style: box(scale) }, canvas), isLarge];
}

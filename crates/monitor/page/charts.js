// Line charts over the last five minutes.

import { el, time } from './text.js';

const COLOURS = ['blue', 'teal', 'violet', 'amber', 'pink', 'green', 'red', 'edge'].map(name => `var(--${name})`);
const [HEIGHT, RIGHT, TOP, BOTTOM] = [172, 18, 8, 24];

export const MOST_SERIES = COLOURS.length;

/** About four round values that span `low` to `high`, in the largest of `units` that fits. */
function ticks(low, high, units) {
  const unit = units.findLast(unit => unit <= high - low) ?? 1;
  const wanted = Math.max((high - low) / unit / 4, 0.25);
  const power = 10 ** Math.floor(Math.log10(wanted));
  const step = [1, 2, 2.5, 5, 10].find(factor => factor * power >= wanted) * power * unit;
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(1, Math.ceil(high / step) - first) + 1 }, (_, index) => (first + index) * step);
}

/** Each series has a name, a colour, and a value or null for each of `times`. The legend shows the values under `pointer`.
 * The axis of a chart that `isAbsolute` has dates, and does not start at zero. */
export function drawChart({ times, series, label, format, units = [1], isAbsolute, width, pointer }) {
  const values = series.flatMap(one => one.values).filter(value => value != null);
  const low = isAbsolute ? Math.min(...values) : Math.min(0, ...values);
  const [levels, left] = [ticks(low, Math.max(isAbsolute ? low + 4000 : 1, ...values), units), isAbsolute ? 132 : 62];
  const [end, start] = [times.at(-1), Math.min(times[0], times.at(-1) - 20_000)];
  const x = at => left + ((at - start) / (end - start)) * (width - left - RIGHT);
  const y = value => TOP + ((levels.at(-1) - value) / (levels.at(-1) - levels[0])) * (HEIGHT - TOP - BOTTOM);
  const step = [5, 10, 30, 60, 120, 600].map(s => s * 1000).find(step => x(start + step) - left > 80) ?? end - start;
  const marks = [];
  for (let at = Math.ceil(start / step) * step; x(at) < width - RIGHT - 12; at += step) marks.push(at);
  const under = pointer == null ? -1 : times.findIndex(at => x(at) >= pointer);
  const trace = ({ values }) =>
    values.map((value, i) => (value == null ? '' : `${values[i - 1] == null ? 'M' : 'L'}${x(times[i])},${y(value)}h0`)).join('');
  return [
    el('svg', { width, height: HEIGHT, role: 'img', 'aria-label': `${label}: ${series.map(one => `${one.name} ${format(one.values.at(-1))}`).join(', ')}` },
      levels.map(level => [
        el('line.grid', { x1: left, x2: width - RIGHT, y1: y(level), y2: y(level) }),
        el('text', { x: left - 8, y: y(level) + 4, 'text-anchor': 'end' }, format(level)),
      ]),
      marks.map(at => el('text', { x: x(at), y: HEIGHT - 7, 'text-anchor': 'middle' }, time(at))),
      series.map(one => el('path', { d: trace(one), style: { stroke: COLOURS[one.colour] } })),
      under >= 0 && el('line.cursor', { x1: x(times[under]), x2: x(times[under]), y1: TOP, y2: HEIGHT - BOTTOM })),
    el('div.legend', el('time.hint', `${time(times.at(under))} UTC`), series.map(one =>
      el('span', el('i', { style: { background: COLOURS[one.colour] } }), `${one.name} `, el('b', format(one.values.at(under)))))),
  ];
}

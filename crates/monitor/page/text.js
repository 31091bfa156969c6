// Elements and numbers. Whatever comes from the job enters the page as a text node or an attribute, never as markup.

const SHAPES = new Set(['svg', 'path', 'line', 'text', 'circle']);

/** An element from `tag.class.class`, optional attributes, and children. */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const node = SHAPES.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (name === 'style') Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  node.append(...rest.flat(Infinity).filter(child => child != null && child !== false));
  return node;
}

/** Gives `parent` these children by changing only what differs, so that selections, focus and scrolling survive. */
export function show(parent, ...children) {
  const wanted = children.flat().filter(Boolean);
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) return parent.append(node);
    if (old.nodeName !== node.nodeName) return old.replaceWith(node);
    if (old.isEqualNode(node)) return;
    if (node.nodeType === Node.TEXT_NODE) return void (old.data = node.data);
    old.getAttributeNames().filter(name => !node.hasAttribute(name)).forEach(name => old.removeAttribute(name));
    for (const { name, value } of node.attributes) {
      if (name === 'style') old.style.cssText = value;
      else old.setAttribute(name, value);
    }
    show(old, [...node.childNodes]);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export const NONE = '–';

const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = value => (value == null ? NONE : value.toLocaleString('en'));
export const rough = value => (value == null ? NONE : short.format(Math.abs(value) < 1 ? +value.toFixed(2) : value));
export const perSecond = value => (value == null ? NONE : `${rough(value)}/s`);
export const percent = share => (share == null ? NONE : `${Math.round(share * 100)}%`);
export const plural = (number, thing) => `${count(number)} ${thing}${number === 1 ? '' : 's'}`;

function inUnits(value, units) {
  if (value == null) return NONE;
  const [size, name] = units.findLast(([size]) => Math.abs(value) >= size) ?? units[0];
  return `${+(value / size).toPrecision(3)} ${name}`;
}

export const bytes = value => inUnits(value, [[1, 'B'], [1e3, 'kB'], [1e6, 'MB'], [1e9, 'GB'], [1e12, 'TB']]);
export const length = millis =>
  inUnits(millis, [[1, 'ms'], [1e3, 's'], [6e4, 'min'], [36e5, 'h'], [864e5, 'd'], [315576e5, 'y']]);

/** A time in UTC, with its date unless that is the date of `now`. */
export function time(millis, now = millis) {
  if (millis == null) return NONE;
  if (Math.abs(millis) > 864e13) return `${millis} ms`;
  const [day, clock] = new Date(millis).toISOString().split('T');
  return (new Date(now).toISOString().startsWith(day) ? '' : `${day} `) + clock.slice(0, 8);
}

/** A time in UTC, always with its date. */
export const dated = millis => time(millis, 864e13);

/** Busy and blocked time as parts of one bar. */
export function meter(busy, blocked) {
  const part = (kind, share) => el(`i.${kind}`, { style: { width: `${(share ?? 0) * 100}%` } });
  const title = `busy ${percent(busy)}, back-pressured ${percent(blocked)}`;
  return el('span.meter', { title }, part('busy', busy), part('blocked', blocked));
}

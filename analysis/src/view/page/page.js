// @ts-check
// Builds the page from the data that html.rs embeds. Text from the trace is only ever appended as text.

/**
 * @typedef {{text: string, value: number | null}} Cell
 * @typedef {{title: string, columns: string[], rows: Cell[][]}} Table
 * @typedef {[start: number, duration: number, name: number]} Slice
 * @typedef {{label: string, parts: number[], lanes: Record<string, Slice[]>}} Gpu
 * @typedef {{label: string, each: [number: number, duration: number][], outliers: number[]}} Steps
 * @typedef {{title: string, stakes: string, evidence: string, remedy: string}} Finding
 * @typedef {{heading: string[], incidents: [title: string, text: ?string][], findings: Finding[], idleHint: ?string,
 *   gpus: Gpu[], names: string[], resolution: number, steps: Steps[], tables: Table[], footnote: string}} Data
 */

/** @type {Data} */
const data = JSON.parse(document.getElementById('data')?.textContent ?? '');
const PARTS = [
  ['compute', 'Compute'],
  ['communication', 'Exposed communication'],
  ['copy', 'Exposed copies'],
  ['idle', 'Idle'],
];
const LABEL_WIDTH = 190;
const LANE_HEIGHT = 22;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @type {(title: string, ...children: Node[]) => HTMLElement} */
const section = (title, ...children) => element('section', '', element('h2', '', title), ...children);

/** @type {(name: string) => string} */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/**
 * With enough digits to tell apart two times that are `step` apart.
 * @type {(ns: number, step?: number) => string}
 */
function time(ns, step) {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(ns) / 3)));
  const digits = step ? Math.max(0, Math.ceil(3 * power - Math.log10(step) - 1e-9)) : power && 2;
  return `${(ns / 1000 ** power).toFixed(digits)} ${['ns', 'us', 'ms', 's'][power]}`;
}

/**
 * A canvas that is painted anew whenever its width changes. Returns it, and a function to repaint it.
 * @type {(height: number, paint: (pen: CanvasRenderingContext2D, width: number) => void) => [HTMLCanvasElement, () => void]}
 */
function chart(height, paint) {
  const canvas = element('canvas', '');
  canvas.style.height = `${height}px`;
  const repaint = () => {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = '12px system-ui, sans-serif';
    pen.textBaseline = 'middle';
    paint(pen, canvas.clientWidth);
  };
  new ResizeObserver(repaint).observe(canvas);
  return [canvas, repaint];
}

/** @type {() => HTMLElement} */
function findings() {
  const items = data.findings.map(({ title, stakes, evidence, remedy }) => {
    const head = element('p', '', element('b', '', title), element('span', 'stakes', stakes));
    return element('li', '', head, element('p', 'faint', evidence), element('p', '', remedy));
  });
  const none = ['None.', data.idleHint ?? ''].join(' ').trim();
  return section('Findings', items.length ? element('ol', '', ...items) : element('p', '', none));
}

/** @type {() => HTMLElement} */
function split() {
  const bars = data.gpus.map(({ label, parts }) => {
    const whole = parts.reduce((sum, ns) => sum + ns, 0) || 1;
    const pieces = parts.map((ns, at) => {
      const percent = (100 * ns) / whole;
      const piece = element('div', PARTS[at][0], percent > 4 ? `${percent.toFixed(0)}%` : '');
      piece.style.flex = `${percent} 0 0`;
      piece.title = `${PARTS[at][1]}: ${time(ns)}`;
      return piece;
    });
    return element('div', 'split', element('span', '', label), ...pieces);
  });
  const keys = PARTS.flatMap(([name, label]) => [element('i', name), label]);
  return section('GPU time', ...bars, element('p', 'legend faint', ...keys));
}

/** @type {() => HTMLElement} */
function timeline() {
  const lanes = data.gpus.flatMap(({ label, lanes }) =>
    PARTS.filter(([kind]) => lanes[kind]).map(([kind]) => ({ label, kind, slices: lanes[kind] })),
  );
  const all = lanes.flatMap((lane) => lane.slices);
  const first = all.reduce((least, [start]) => Math.min(least, start), Infinity);
  const last = all.reduce((most, [start, duration]) => Math.max(most, start + duration), 0);
  let [from, length] = [first, last - first];

  const [canvas, repaint] = chart(LANE_HEIGHT * (lanes.length + 1), (pen, width) => {
    const scale = (width - LABEL_WIDTH) / length;
    const rough = 140 / scale;
    const decade = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max(1, decade * ([1, 2, 5].find((size) => size * decade >= rough) ?? 10));
    for (let tick = Math.ceil(from / step) * step; tick < from + length; tick += step) {
      const x = LABEL_WIDTH + (tick - from) * scale;
      pen.fillStyle = colour('line');
      pen.fillRect(x, 0, 1, LANE_HEIGHT * (lanes.length + 1));
      pen.fillStyle = colour('faint');
      pen.fillText(time(tick, step), x + 4, LANE_HEIGHT / 2);
    }
    lanes.forEach(({ label, kind, slices }, row) => {
      const [top, fill] = [LANE_HEIGHT * (row + 1), colour(kind)];
      pen.fillStyle = colour('text');
      pen.fillText(`${label} ${kind}`, 0, top + LANE_HEIGHT / 2, LABEL_WIDTH - 8);
      // What is too narrow to see darkens its pixel by the share that it fills.
      const cover = new Float32Array(Math.ceil(width) + 1);
      for (const [start, duration, name] of slices) {
        const left = LABEL_WIDTH + Math.max(0, start - from) * scale;
        const size = LABEL_WIDTH + Math.min(length, start + duration - from) * scale - left;
        if (size <= 0) continue;
        if (size < 2) {
          const spread = Math.min(1, data.resolution * scale);
          cover[Math.floor(left)] += Math.min(1, Math.max(size, spread));
          cover[Math.floor(left) + 1] += Math.max(0, size - 1);
          continue;
        }
        pen.fillStyle = fill;
        pen.fillRect(left, top + 2, size - (size > 6 ? 1 : 0), LANE_HEIGHT - 4);
        if (size < 40) continue;
        pen.fillStyle = '#fff';
        const text = data.names[name].replace(/^void /, '').slice(0, size / 7.5);
        pen.fillText(text, left + 3, top + LANE_HEIGHT / 2, size - 6);
      }
      pen.fillStyle = fill;
      cover.forEach((share, x) => {
        pen.globalAlpha = share && Math.min(1, 0.15 + 0.85 * share);
        pen.fillRect(x, top + 2, 1, LANE_HEIGHT - 4);
      });
      pen.globalAlpha = 1;
    });
  });
  canvas.id = 'timeline';

  const readout = element('p', 'readout faint');
  const tell = () => {
    const sampled = data.resolution > 1 ? ` Work under ${time(data.resolution)} is sampled.` : '';
    readout.textContent = `Showing ${time(length)} from ${time(from)}. Scroll to zoom, drag to move.${sampled}`;
  };
  /** @type {(start: number, newLength: number) => void} */
  const show = (start, newLength) => {
    length = newLength;
    from = Math.max(first, Math.min(last - length, start));
    repaint();
    tell();
  };
  /** @type {(factor: number, anchor: number) => void} */
  const zoom = (factor, anchor) => {
    const newLength = Math.min(last - first, Math.max(100, length * factor));
    show(from + anchor * (length - newLength), newLength);
  };
  /** @type {(event: MouseEvent) => number} */
  const place = (event) => (event.offsetX - LABEL_WIDTH) / (canvas.clientWidth - LABEL_WIDTH);
  canvas.onwheel = (event) => {
    event.preventDefault();
    zoom(1.003 ** event.deltaY, Math.max(0, place(event)));
  };
  canvas.onpointerleave = tell;
  canvas.onpointermove = (event) => {
    const pixel = length / (canvas.clientWidth - LABEL_WIDTH);
    if (event.buttons) return show(from - event.movementX * pixel, length);
    const at = from + place(event) * length;
    const slices = lanes[Math.floor(event.offsetY / LANE_HEIGHT) - 1]?.slices;
    const slice = slices?.findLast(([start, duration]) => start <= at && at <= start + duration + pixel);
    if (!slice) return tell();
    readout.textContent = `${time(slice[1])} at ${time(slice[0], pixel)}: ${data.names[slice[2]]}`;
  };
  tell();

  const made = section('Timeline', canvas, readout);
  for (const [label, factor] of Object.entries({ 'Zoom in': 0.5, 'Zoom out': 2, All: Infinity })) {
    const button = element('button', '', label);
    button.onclick = () => zoom(factor, 0.5);
    made.firstElementChild?.append(button);
  }
  return made;
}

/** @type {(steps: Steps) => HTMLElement} */
function stepChart({ label, each, outliers }) {
  const height = 80;
  const longest = each.reduce((most, [, duration]) => Math.max(most, duration), 1);
  const slow = new Set(outliers);
  const [canvas] = chart(height, (pen, width) => {
    const [usual, alert] = [colour('compute'), colour('alert')];
    const pitch = (width - LABEL_WIDTH) / each.length;
    pen.fillStyle = colour('faint');
    pen.fillText(time(longest), 0, 8);
    pen.fillText(`steps ${each[0][0]} to ${each[each.length - 1][0]}`, 0, height - 8);
    each.forEach(([number, duration], at) => {
      pen.fillStyle = slow.has(number) ? alert : usual;
      pen.fillRect(LABEL_WIDTH + at * pitch, height, Math.max(1, 0.85 * pitch), (-height * duration) / longest);
    });
  });
  return section(`Time of each step: ${label}`, canvas);
}

/** @type {(table: Table) => HTMLElement} */
function sortable({ title, columns, rows }) {
  const isFigure = columns.map((_, at) => rows.some((row) => row[at].value !== null));
  const lines = rows.map((row) => {
    const cells = row.map(({ text, value }, at) => {
      const cell = element('td', isFigure[at] ? 'figure' : '', text);
      if (columns[at] === 'Share') {
        cell.classList.add('bar');
        cell.style.setProperty('--share', `${100 * (value ?? 0)}%`);
      }
      // A long name unfolds when it has the focus.
      if (at === columns.length - 1) cell.tabIndex = -1;
      return cell;
    });
    return { row, line: element('tr', '', ...cells) };
  });
  const body = element('tbody', '', ...lines.map(({ line }) => line));
  const heads = columns.map((name, at) => element('th', isFigure[at] ? 'figure' : '', element('button', '', name)));
  heads.forEach((head, at) => {
    head.onclick = () => {
      const rises = head.ariaSort ? head.ariaSort === 'descending' : !isFigure[at];
      heads.forEach((other) => (other.ariaSort = null));
      head.ariaSort = rises ? 'ascending' : 'descending';
      lines.sort(({ row: { [at]: a } }, { row: { [at]: b } }) => {
        const order = isFigure[at] ? (a.value ?? -1) - (b.value ?? -1) : a.text.localeCompare(b.text);
        return rises ? order : -order;
      });
      body.append(...lines.map(({ line }) => line));
    };
  });
  const table = element('table', '', element('thead', '', element('tr', '', ...heads)), body);
  return section(title, element('div', 'scroll', table));
}

const [title, ...facts] = data.heading;
document.title = `${title} - hsatrace`;
document.body.append(element('h1', '', title), ...facts.map((fact) => element('p', 'faint', fact)));
for (const [heading, text] of data.incidents) {
  if (text) document.body.append(section(heading, element('div', 'scroll', element('pre', '', text))));
}
document.body.append(findings());
if (data.gpus.length) document.body.append(split());
if (data.names.length) document.body.append(timeline());
document.body.append(...data.steps.map(stepChart), ...data.tables.map(sortable));
document.body.append(element('p', 'faint', data.footnote));

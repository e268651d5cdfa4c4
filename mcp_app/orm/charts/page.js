// Draws the result of show_chart. Data reaches the page only as text nodes, never as markup.
"use strict";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
const DAY = /^\d{4}-\d\d-\d\d$/;
const MOMENT = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d/;
const COLOURS = 8;
const LETTER = 6.6; // About how wide one is, in pixels.

const byId = id => document.getElementById(id);
let result, locale, showsTable, sorting;

function make(parent, tag, attributes = {}, text = "") {
  const isDrawn = tag === "svg" || parent instanceof SVGElement;
  const node = isDrawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

// Words and numbers

const colour = index => `var(--c${index % COLOURS})`;
const shorten = (text, room) =>
  text.length * LETTER > room ? `${text.slice(0, Math.max(1, room / LETTER - 1))}…` : text;
const heading = name => name.replace(/_+/g, " ").replace(/^./, letter => letter.toUpperCase());
// "month(order__placed_at)" is a month, and "order__customer__country" a country.
const axisName = name => heading(
  name.match(/^(day|week|month|quarter|year)\(/)?.[1] ?? name.replace(/__(name|title)$/, "").split("__").at(-1));
const isNumber = value => value !== null && typeof value !== "object" && NUMBER.test(value);
const column = name => result.rows.map(row => row[result.columns.indexOf(name)]);
const compact = value =>
  new Intl.NumberFormat(locale, { notation: "compact", maximumSignificantDigits: 3 }).format(value);

function figure(value) {
  // A decimal comes as text, which keeps its places and all of its digits.
  const places = typeof value === "string" ? Math.min((value.split(".")[1] || "").length, 20) : 0;
  const options = !places && Math.abs(value) < 1 ? { maximumSignificantDigits: 3 }
    : { minimumFractionDigits: places, maximumFractionDigits: Math.max(places, 2) };
  return new Intl.NumberFormat(locale, options).format(value);
}

function labeller(values) {
  const days = values.filter(value => value !== null);
  const all = pattern => days.length > 0 && days.every(day => pattern.test(day));
  const period = days.length > 1 && all(/^\d{4}-01-01$/) ? { year: "numeric" }
    : days.length > 1 && all(/^\d{4}-\d\d-01$/) ? { year: "numeric", month: "short" }
    : all(DAY) ? { dateStyle: "medium" }
    : all(MOMENT) ? { dateStyle: "medium", timeStyle: "short" } : null;
  const dates = period && new Intl.DateTimeFormat(locale, { ...period, timeZone: "UTC" });
  return value => {
    if (value === null) return "(none)";
    if (dates && !isNaN(wallClock(value))) return dates.format(wallClock(value));
    return typeof value === "object" ? JSON.stringify(value) : String(value);
  };
}

// The time as the server gave it, whatever the reader's own time zone.
const wallClock = text => Date.parse(DAY.test(text) ? text : `${text.slice(0, 16).replace(" ", "T")}Z`);

// A choice is shown by its label.
function labelled(answer) {
  const labels = new Map(Object.entries(answer.chart.labels ?? {}));
  const maps = answer.columns.map(name => new Map(Object.entries(labels.get(name) ?? {})));
  return { ...answer, rows: answer.rows.map(row => row.map((value, i) => maps[i].get(String(value)) ?? value)) };
}

// From rows to series

function plot() {
  const { x, y, series } = result.chart;
  const xs = column(x);
  if (!series) return { xs, lines: y.map(name => ({ name: heading(name), values: column(name) })) };
  const keys = [...new Set(xs)], names = column(series), values = column(y[0]);
  const label = labeller(names);
  // Quarters and years go in their own order, whichever the first rows happen to have.
  const place = name => (DAY.test(name) ? wallClock(name) : isNumber(name) ? +name : NaN);
  const distinct = [...new Set(names)];
  if (!distinct.map(place).some(isNaN)) distinct.sort((a, b) => place(a) - place(b));
  const lines = distinct.map(name => {
    const found = new Map(xs.flatMap((key, i) => (names[i] === name ? [[key, values[i]]] : [])));
    return { name: label(name), values: keys.map(key => found.get(key) ?? null) };
  });
  return { xs: keys, lines };
}

function scale(lines, from, to, count) {
  const values = lines.flatMap(line => line.values).map(Number);
  const low = Math.min(0, ...values), high = Math.max(0, ...values) || (low ? 0 : 1);
  const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
  let step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  if (values.every(Number.isInteger)) step = Math.max(step, 1);
  const first = Math.floor(low / step), last = Math.ceil(high / step);
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
  return { ticks, at: value => from + ((value / step - first) / (last - first)) * (to - from) };
}

function explain(node, text) {
  const tip = byId("tip");
  node.onpointermove = node.onpointerdown = event => {
    const box = tip.parentNode.getBoundingClientRect();
    Object.assign(tip, { hidden: false, textContent: text });
    const left = Math.min(event.clientX - box.left + 12, box.width - tip.offsetWidth - 4);
    tip.style.left = `${Math.max(4, left)}px`;
    tip.style.top = `${Math.max(0, event.clientY - box.top - tip.offsetHeight - 10)}px`;
  };
  node.onpointerleave = event => (tip.hidden = event.pointerType === "mouse");
}

function readings(label, lines, i) {
  const known = lines.filter(line => line.values[i] !== null);
  return [label, ...known.map(line => `${line.name}: ${figure(line.values[i])}`)].join("\n");
}

function legend(entries) {
  entries.forEach((text, index) => {
    const item = make(byId("legend"), "li");
    make(item, "i").style.background = colour(index);
    make(item, "span", {}, text);
  });
}

function canvas(width, height) {
  const description = `${byId("title").textContent}. The Table button shows its numbers.`;
  return make(byId("view"), "svg", { width, height, role: "img", "aria-label": description });
}

const measure = () => result.chart.y.map(heading).join(", ");

// The charts

function upright({ xs, lines }, width, isLine) {
  const height = width < 500 ? 300 : 360, left = 58, right = width - 10, bottom = height - 46;
  const svg = canvas(width, height), y = scale(lines, bottom, 16, 5), label = labeller(xs);
  const band = (right - left) / xs.length;
  let x = i => left + band * (i + 0.5);
  // On a line, dates and numbers keep their distances, so that a gap shows as one.
  const places = xs.map(key => (DAY.test(key) || MOMENT.test(key) ? wallClock(key) : isNumber(key) ? +key : NaN));
  let order = xs.map((_, i) => i);
  if (isLine && xs.length > 1 && !places.some(isNaN)) {
    order = order.sort((a, b) => places[a] - places[b]);
    const [first, last] = [places[order[0]], places[order.at(-1)]];
    x = i => left + band / 2 + ((places[i] - first) / (last - first || 1)) * (right - left - band);
  }
  for (const tick of y.ticks) {
    make(svg, "line", { x1: left, x2: right, y1: y.at(tick), y2: y.at(tick), class: tick ? "" : "zero" });
    make(svg, "text", { x: left - 8, y: y.at(tick) + 4, "text-anchor": "end" }, compact(tick));
  }
  lines.forEach(({ values }, s) => {
    const known = order.filter(i => values[i] !== null);
    if (isLine) {
      const steps = order.map((i, n) => values[i] === null ? ""
        : `${n && values[order[n - 1]] !== null ? "L" : "M"}${x(i)},${y.at(values[i])}`);
      make(svg, "path", { d: steps.join(""), class: "line", stroke: colour(s) });
      const r = band > 14 ? 3 : 1.2;
      for (const i of known) make(svg, "circle", { cx: x(i), cy: y.at(values[i]), r, fill: colour(s) });
      return;
    }
    const wide = Math.min((band * 0.76) / lines.length, 72);
    for (const i of known) {
      const [top, foot] = [y.at(values[i]), y.at(0)].sort((a, b) => a - b);
      const start = x(i) + wide * (s - lines.length / 2), text = compact(values[i]);
      make(svg, "rect", { x: start, y: top, width: wide * 0.94, height: foot - top, rx: 2, fill: colour(s) });
      if (text.length * LETTER < wide) {
        make(svg, "text", { x: start + wide / 2, y: top - 5, "text-anchor": "middle", class: "figure" }, text);
      }
    }
  });
  let free = 0;
  for (const i of order) {
    const text = shorten(label(xs[i]), 130), half = (text.length * LETTER) / 2;
    if (x(i) - half >= free && x(i) + half <= width + 14) {
      make(svg, "text", { x: x(i), y: bottom + 18, "text-anchor": "middle" }, text);
      free = x(i) + half + 10;
    }
    const target = { x: x(i) - band / 2, y: 10, width: band, height: bottom - 10, class: "target" };
    explain(make(svg, "rect", target), readings(label(xs[i]), lines, i));
  }
  const axis = { "text-anchor": "middle", class: "axis" };
  make(svg, "text", { ...axis, x: (left + right) / 2, y: height - 4 }, axisName(result.chart.x));
  make(svg, "text", { ...axis, transform: `translate(10 ${bottom / 2}) rotate(-90)` }, shorten(measure(), bottom));
}

function sideways({ xs, lines }, width) {
  const labels = xs.map(labeller(xs)), thick = lines.length > 1 ? 14 : 20;
  const longest = Math.max(...[...labels, axisName(result.chart.x)].map(text => text.length)) * LETTER;
  const left = Math.min(longest, width * 0.38) + 12, band = thick * lines.length + 9;
  const top = 22, bottom = top + band * xs.length, right = width - 40;
  const svg = canvas(width, bottom + 42), x = scale(lines, left, right, width < 500 ? 3 : 6);
  for (const tick of x.ticks) {
    make(svg, "line", { x1: x.at(tick), x2: x.at(tick), y1: top, y2: bottom, class: tick ? "" : "zero" });
    make(svg, "text", { x: x.at(tick), y: bottom + 16, "text-anchor": "middle" }, compact(tick));
  }
  labels.forEach((label, i) => {
    const y = top + band * i;
    make(svg, "text", { x: left - 8, y: y + band / 2 + 4, "text-anchor": "end" }, shorten(label, left - 10));
    lines.forEach(({ values }, s) => {
      if (values[i] === null) return;
      const [start, end] = [x.at(0), x.at(values[i])].sort((a, b) => a - b), at = y + 4.5 + thick * s;
      make(svg, "rect", { x: start, y: at, width: end - start, height: thick - 1, rx: 2, fill: colour(s) });
      make(svg, "text", { x: end + 5, y: at + thick / 2 + 4, class: "figure" }, compact(values[i]));
    });
    const target = { x: 0, y, width, height: band, class: "target" };
    explain(make(svg, "rect", target), readings(label, lines, i));
  });
  make(svg, "text", { x: left - 8, y: 12, "text-anchor": "end", class: "axis" }, shorten(axisName(result.chart.x), left));
  make(svg, "text", { x: (left + right) / 2, y: bottom + 37, "text-anchor": "middle", class: "axis" }, measure());
}

function pie({ xs, lines: [{ name, values }] }, width) {
  const label = labeller(xs), sum = parts => parts.reduce((total, [, value]) => total + +value, 0);
  const slices = xs.map((key, i) => [label(key), values[i] ?? 0]).sort((a, b) => b[1] - a[1]);
  if (slices.length > COLOURS) {
    const rest = slices.splice(COLOURS - 1);
    slices.push([`${rest.length} others`, sum(rest)]);
  }
  const size = Math.min(width, 290), r = size / 2, total = sum(slices), svg = canvas(size, size);
  const share = new Intl.NumberFormat(locale, { style: "percent", maximumFractionDigits: 1 });
  const texts = slices.map(([key, value]) => `${key}: ${figure(value)} (${share.format(value / total || 0)})`);
  const point = (turn, radius) =>
    `${r + radius * Math.sin(turn * 2 * Math.PI)},${r - radius * Math.cos(turn * 2 * Math.PI)}`;
  let start = 0;
  slices.forEach(([, value], i) => {
    const end = start + Math.min(value / total || 0, 0.9999), large = +(end - start > 0.5), hole = r * 0.6;
    const d = `M${point(start, r)}A${r},${r} 0 ${large} 1 ${point(end, r)}`
      + `L${point(end, hole)}A${hole},${hole} 0 ${large} 0 ${point(start, hole)}Z`;
    explain(make(svg, "path", { d, class: "slice", fill: colour(i) }), texts[i]);
    start = end;
  });
  make(svg, "text", { x: r, y: r + 2, "text-anchor": "middle", class: "total" }, compact(total));
  make(svg, "text", { x: r, y: r + 20, "text-anchor": "middle" }, shorten(name, r));
  legend(texts);
}

function table() {
  const scroll = make(byId("view"), "div", { class: "scroll", tabindex: 0 });
  const element = make(scroll, "table"), head = make(make(element, "thead"), "tr");
  const rows = [...result.rows], collator = new Intl.Collator(locale, { numeric: true });
  const cells = result.columns.map((name, i) => {
    const values = rows.map(row => row[i]).filter(value => value !== null);
    const isNumeric = values.length > 0 && values.every(isNumber);
    const kind = { class: isNumeric ? "number" : "" };
    const direction = sorting?.index === i ? sorting.direction : 0;
    const order = ["descending", "none", "ascending"][direction + 1];
    const button = make(make(head, "th", { ...kind, scope: "col", "aria-sort": order }), "button", {}, heading(name));
    button.onclick = () => {
      sorting = { index: i, direction: direction === 1 ? -1 : 1 };
      draw();
      document.querySelectorAll("th button")[i].focus();
    };
    const compare = isNumeric ? (a, b) => a - b : collator.compare;
    if (direction) {
      rows.sort(({ [i]: a }, { [i]: b }) => (a === null) - (b === null) || direction * compare(a, b));
    }
    // Keys, years and postcodes get no separators.
    const isAmount = isNumeric && (result.chart.y.includes(name) || values.some(value => /\./.test(value)));
    return { kind, spell: isAmount ? figure : labeller(values) };
  });
  const body = make(element, "tbody");
  for (const row of rows) {
    const line = make(body, "tr");
    cells.forEach(({ kind, spell }, i) => make(line, "td", kind, row[i] === null ? "" : spell(row[i])));
  }
}

function draw() {
  if (!result) return;
  const { type, title } = result.chart, width = byId("view").clientWidth;
  for (const id of ["view", "legend"]) byId(id).replaceChildren();
  document.title = byId("title").textContent =
    title || (type === "table" ? "Results" : `${measure()} by ${axisName(result.chart.x).toLowerCase()}`);
  byId("note").textContent = result.rows.length ? (result.note ?? "") : "No rows match.";
  byId("actions").hidden = false;
  byId("tip").hidden = true;
  Object.assign(byId("toggle"), { hidden: type === "table", textContent: showsTable ? "Chart" : "Table" });
  if (type === "table" || showsTable || !result.rows.length) return table();
  const data = plot();
  if (type === "pie") return pie(data, width);
  if (data.lines.length > 1) legend(data.lines.map(line => line.name));
  const label = labeller(data.xs), room = (width - 68) / data.xs.length - 10;
  const fits = data.xs.every(key => DAY.test(key) || label(key).length * LETTER <= Math.min(room, 130));
  if (type === "line" || fits) upright(data, width, type === "line");
  else sideways(data, width);
}

// The host of an MCP App. On a page of its own, the data is already here.

const waiting = new Map();
const embedded = JSON.parse(byId("data").textContent);
let lastId = 0, input, drawnWidth;

const send = message => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
const ask = (method, params) => new Promise(resolve => {
  waiting.set(++lastId, resolve);
  send({ id: lastId, method, params });
});

function adopt({ theme, styles, locale: language } = {}) {
  const root = document.documentElement.style;
  if (theme) root.colorScheme = theme;
  for (const [name, value] of Object.entries(styles?.variables ?? {})) root.setProperty(name, value);
  try {
    locale = Intl.getCanonicalLocales(language)[0] ?? locale;
  } catch {} // The browser's own will do.
  draw();
}

function receive(answer) {
  if (answer?.structuredContent?.chart && !answer.isError) {
    result = labelled(answer.structuredContent);
    return draw();
  }
  byId("title").textContent = "No chart could be drawn";
  byId("note").textContent = answer?.content?.[0]?.text ?? answer?.reason ?? "";
}

async function download(format) {
  if (embedded) return location.assign(`?as=${format}`);
  // A conversation outlives its links.
  if (Date.parse(result.expires_at) < Date.now() + 5000) {
    receive(await ask("tools/call", { name: toolName, arguments: input }));
  }
  const url = `${result.url}?as=${format}`, answer = await ask("ui/open-link", { url });
  if (!answer || answer.isError) byId("note").textContent = `Download it from ${url}`;
}

const NOTIFICATIONS = new Map([
  ["ui/notifications/tool-input", params => (input = params.arguments)],
  ["ui/notifications/tool-result", receive],
  ["ui/notifications/tool-cancelled", receive],
  ["ui/notifications/host-context-changed", adopt],
]);
let toolName = "show_chart";

async function connect() {
  addEventListener("message", ({ source, data }) => {
    if (source !== parent || data?.jsonrpc !== "2.0") return;
    if (!data.method) waiting.get(data.id)?.(data.result);
    else if ("id" in data) send({ id: data.id, result: {} });
    else NOTIFICATIONS.get(data.method)?.(data.params);
  });
  const appInfo = { name: "Chart", version: "1" };
  const host = await ask("ui/initialize", { appInfo, appCapabilities: {}, protocolVersion: "2026-01-26" });
  toolName = host?.hostContext?.toolInfo?.tool?.name ?? toolName;
  adopt(host?.hostContext);
  send({ method: "ui/notifications/initialized" });
  new ResizeObserver(() => {
    send({ method: "ui/notifications/size-changed", params: { height: document.body.offsetHeight } });
  }).observe(document.body);
}

byId("toggle").onclick = () => {
  showsTable = !showsTable;
  draw();
};
for (const format of ["csv", "xlsx"]) byId(format).onclick = () => download(format);
new ResizeObserver(([{ contentRect }]) => {
  if (contentRect.width !== drawnWidth) requestAnimationFrame(draw);
  drawnWidth = contentRect.width;
}).observe(byId("view"));
result = embedded && labelled(embedded);
if (!embedded) connect();

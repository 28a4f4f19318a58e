// A viewer, which computes nothing. Each slot names a view, such as "differences/{task}/{baseline}/{policy}";
// the choices fill in the name, and the view of that name is a finished figure, table or piece of HTML.

const PHONE = matchMedia("(max-width: 600px)");
const $ = (id) => document.getElementById(id);
const chosen = { task: 0, baseline: 0, policy: 0, language: "", seed: 0, stop: 0 };
let report;
let turn = 0;

async function unpack() {
  const bytes = Uint8Array.from(atob($("views").textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const fill = (pattern) => pattern.replace(/\{(\w+)\}/g, (_, choice) => chosen[choice]);
const currentTask = () => report.tasks[chosen.task];
const slider = () => report.views[fill("slider/{task}/{baseline}")];

function setOptions(select, options, value) {
  select.replaceChildren(...options.map(([optionValue, label]) => new Option(label, optionValue)));
  select.value = value;
}

async function drawFigure(slot, figure) {
  // Plotly writes into what it is given.
  const { data, layout } = structuredClone(figure);
  if (PHONE.matches) {
    // A drag must scroll the page, and the legend takes a line for each entry.
    layout.dragmode = false;
    layout.height += 19 * Math.max(0, data.filter((trace) => trace.name && trace.showlegend !== false).length - 3);
  }
  const fresh = !slot.querySelector(".js-plotly-plot");
  if (fresh) slot.replaceChildren(element("div"));
  const plot = slot.firstChild;
  plot.style.height = `${layout.height}px`;
  await Plotly.react(plot, data, layout, { displayModeBar: false, responsive: true, showTips: false });
  if (!fresh) return;
  plot.on("plotly_click", ({ points: [point] }) => {
    const row = Array.isArray(point.pointNumber) ? point.pointNumber[0] : point.pointNumber;
    const language = point.data.meta?.languages?.[row];
    if (language !== undefined) showLanguage(language);
    else if (point.data.meta?.slider) choose({ stop: row });
  });
}

function clear(slot, ...children) {
  const plot = slot.querySelector(".js-plotly-plot");
  if (plot) Plotly.purge(plot);
  slot.replaceChildren(...children);
}

async function drawSlot(slot) {
  const key = fill(slot.dataset.view);
  if (slot.key === key) return;
  slot.key = key;
  const view = report.views[key] ?? (slot.dataset.absent && { absent: slot.dataset.absent });
  slot.view = view;
  slot.stop = undefined;
  const part = slot.closest("[data-part]") ?? slot;
  part.hidden = !view;
  const button = part.querySelector("button.save");
  if (button) button.hidden = !view?.figure && !view?.table;
  if (!view) clear(slot);
  else if (view.absent) clear(slot, element("p", { className: "empty" }, view.absent));
  else if (view.table) drawTable(slot, view.table, $("search").value, showLanguage);
  else if (view.figure) await drawFigure(slot, view.figure);
  // Escaped by the template that made it.
  else slot.innerHTML = view.html;
}

async function drawStop() {
  const stop = slider()?.stops[chosen.stop];
  $("fixed").hidden = !stop;
  if (!stop) return;
  const { stops } = slider();
  Object.assign($("stop"), { min: stops[0].epoch, max: stops.at(-1).epoch, value: stop.epoch });
  const item = (label, index) => element("div", {}, element("dt", {}, label), element("dd", {}, stop.readout[index]));
  $("readout").replaceChildren(...slider().labels.map(item));
  for (const slot of document.querySelectorAll("[data-follows]")) {
    const plot = slot.querySelector(".js-plotly-plot");
    if (!plot || slot.stop === stop || slot.key !== fill(slot.dataset.view)) continue;
    slot.stop = stop;
    await Plotly.restyle(plot, ...structuredClone(stop[slot.dataset.follows]));
  }
}

function drawControls() {
  const { languages, baselines } = currentTask();
  const policies = [...report.policies.entries()];
  $("task").value = chosen.task;
  setOptions($("baseline"), policies.slice(0, baselines), chosen.baseline);
  setOptions($("policy"), policies, chosen.policy);
  const seeds = new Map(languages);
  if (!seeds.has(chosen.language)) seeds.set(chosen.language, []);
  setOptions($("language"), [...seeds.keys()].map((name) => [name, name]), chosen.language);
  const own = seeds.get(chosen.language);
  if (!own.includes(chosen.seed)) chosen.seed = own[0];
  setOptions($("seed"), own.map((seed) => [seed, seed]), chosen.seed);
  $("seed").parentElement.hidden = own.length < 2;
  for (const card of document.querySelectorAll(".verdict")) card.ariaCurrent = +card.dataset.task === chosen.task;
}

function isOnScreen(slot) {
  const { top, bottom } = slot.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

async function choose(changes) {
  const before = { ...chosen };
  Object.assign(chosen, changes);
  if ("task" in changes) {
    if (chosen.baseline >= currentTask().baselines) chosen.baseline = 0;
    chosen.language = currentTask().first_language;
    chosen.stop = slider()?.start ?? 0;
  }
  // Choosing one side's policy for the other side swaps them.
  if (chosen.baseline === chosen.policy && report.policies.length > 1) {
    if (chosen.baseline !== before.baseline) chosen.policy = before.baseline;
    else if (before.policy !== chosen.policy && before.policy < currentTask().baselines) chosen.baseline = before.policy;
    else chosen.policy = before.policy;
  }
  const mine = ++turn;
  document.body.ariaBusy = "true";
  drawControls();
  $("fixed").hidden = !slider();
  const slots = [...document.querySelectorAll("[data-view]")];
  for (const slot of new Set([...slots.filter(isOnScreen), ...slots])) {
    const drawn = slot.key;
    await drawSlot(slot);
    if (slot.dataset.follows) await drawStop();
    // Let the browser paint and take input between figures.
    if (slot.key !== drawn && slot.view?.figure) await new Promise((resume) => setTimeout(resume));
    if (mine !== turn) return;
  }
  document.body.ariaBusy = "false";
}

function showLanguage(language) {
  choose({ language });
  $("curves").scrollIntoView();
}

async function saveView(button) {
  const slot = button.closest("[data-part]").querySelector("[data-view]");
  const view = button.dataset.saves ? report.views[fill(button.dataset.saves)] : slot.view;
  const name = view.file + (slot.dataset.follows ? `-${slider().stops[chosen.stop].epoch}` : "");
  // The byte order mark tells spreadsheets that the names are UTF-8.
  if (view.table) return save(`${name}.csv`, `\ufeff${view.table.csv}`, "text/csv;charset=utf-8");
  const plot = slot.firstChild;
  const size = { width: Math.max(plot.clientWidth, 640), height: plot.clientHeight };
  save(`${name}.svg`, await Plotly.toImage(plot, { format: "svg", imageDataOnly: true, ...size }), "image/svg+xml");
}

async function start() {
  report = await unpack();
  chosen.policy = Math.min(1, report.policies.length - 1);
  for (const id of ["task", "baseline", "policy"]) $(id).onchange = () => choose({ [id]: +$(id).value });
  for (const id of ["language", "seed"]) $(id).onchange = () => choose({ [id]: $(id).value });
  // The slider lies under the figure's axis, and snaps to the stops, which need not be evenly spaced.
  $("stop").oninput = () => {
    const distances = slider().stops.map(({ epoch }) => Math.abs(epoch - $("stop").value));
    chosen.stop = distances.indexOf(Math.min(...distances));
    drawStop();
  };
  $("stop").onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!step || !slider().stops[chosen.stop + step]) return;
    event.preventDefault();
    chosen.stop += step;
    drawStop();
  };
  $("search").oninput = () => {
    const slot = $("languages").querySelector("[data-view]");
    drawTable(slot, slot.view.table, $("search").value, showLanguage);
  };
  for (const card of document.querySelectorAll(".several .verdict")) {
    card.onclick = () => +card.dataset.task !== chosen.task && choose({ task: +card.dataset.task });
  }
  for (const button of document.querySelectorAll("button.save")) {
    button.onclick = () => saveView(button);
  }
  await choose({ task: 0 });
}

start();

// A viewer, which computes nothing. Each slot names a view, such as "differences/{task}/{baseline}/{policy}";
// the choices fill in the name, and the view of that name is a finished figure, table or piece of HTML.

const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
// Until the reader has `paired` two policies, each task shows those of its verdict.
const chosen = { task: 0, baseline: 0, policy: 0, paired: false, language: "", seed: "", stop: 0, search: "" };
let report;
let turn = 0;

const fill = (pattern) => pattern.replace(/\{(\w+)\}/g, (_, choice) => chosen[choice]);
const currentTask = () => report.tasks[chosen.task];
const slider = () => report.views[fill("slider/{task}/{baseline}")];
const plotIn = (slot) => slot.querySelector(".js-plotly-plot");

// Choices

function defaults(task) {
  const { first_language: language, opening } = report.tasks[task];
  const stop = report.views[`slider/${task}/${opening.baseline}`]?.start ?? 0;
  return { task, ...opening, language, seed: "", stop, search: "" };
}

function hasReadersPair(task) {
  const { baselines, policies, compares } = report.tasks[task];
  return chosen.paired && compares && baselines.includes(chosen.baseline) && policies.includes(chosen.policy);
}

function chooseTask(task) {
  const { baseline, policy, search } = chosen;
  const paired = hasReadersPair(task);
  choose({ ...defaults(task), search, paired, ...(paired && { baseline, policy }) });
}

function choicesByName() {
  const named = {
    task: currentTask().name,
    ...(chosen.paired && { policy: report.policies[chosen.policy], baseline: report.policies[chosen.baseline] }),
    language: chosen.language,
    seed: $("seed").options.length > 1 ? chosen.seed : "",
    stop: chosen.stop === slider()?.start ? "" : slider()?.stops[chosen.stop].epoch,
    search: chosen.search,
    ...Object.fromEntries(all("[data-view]").map((slot) => [`sort-${partOf(slot).id}`, slot.order?.join("-")])),
  };
  return Object.entries(named).filter(([, name]) => (name ?? "") !== "");
}

function writeSectionLinks() {
  for (const anchor of all("nav a")) anchor.href = link(anchor.dataset.section, choicesByName());
}

function writeLink() {
  rewriteHistory(history.state, link(readLink().section, choicesByName()));
  writeSectionLinks();
}

function followLink() {
  const { named } = readLink();
  const unknown = [];
  const find = (choice, names) => {
    const at = names.indexOf(named.get(choice));
    if (at < 0 && named.has(choice)) unknown.push(`${choice} ${named.get(choice)}`);
    return at < 0 ? undefined : at;
  };
  // A link to a section alone keeps what is chosen.
  if (named.size || !turn) {
    Object.assign(chosen, defaults(find("task", report.tasks.map(({ name }) => name)) ?? 0));
    const { baselines, policies, languages } = currentTask();
    const among = (places) => report.policies.map((name, at) => places.includes(at) && name);
    chosen.paired = named.has("baseline") || named.has("policy");
    if (chosen.paired) {
      chosen.baseline = find("baseline", among(baselines)) ?? baselines[0];
      const others = policies.filter((at) => at !== chosen.baseline || policies.length === 1);
      chosen.policy = find("policy", among(others)) ?? others[0];
    }
    const names = languages.map(([name]) => name);
    chosen.language = names[find("language", names)] ?? chosen.language;
    const seeds = new Map(languages).get(chosen.language);
    chosen.seed = seeds[find("seed", seeds)];
    chosen.stop = find("stop", slider()?.stops.map(({ epoch }) => String(epoch)) ?? []) ?? slider()?.start ?? 0;
    chosen.search = named.get("search") ?? "";
    for (const slot of all("[data-view]")) {
      const [, column, direction] = named.get(`sort-${partOf(slot).id}`)?.match(/^(\d+)-(up|down)$/) ?? [];
      slot.order = column && [+column, direction];
      if (slot.view?.table) slot.key = undefined;
    }
  }
  // The style sheet hides the numbers meanwhile, since they answer another question than the link's.
  $("unknown").firstChild.textContent = `The link asks for what this report does not have: ${unknown.join(", ")}.`;
  $("unknown").hidden = !unknown.length;
  const drawing = draw(land);
  writeSectionLinks();
  return drawing;
}

function choose(changes) {
  Object.assign(chosen, changes);
  $("unknown").hidden = true;
  const drawing = draw();
  writeLink();
  return drawing;
}

// Each click is one step of the history, so Back returns to the place and the language before it.
function showLanguage(language, seed) {
  rememberPlace();
  writeLink();
  rewriteHistory(null, link("curves", []), "pushState");
  choose({ language, seed: seed ?? chosen.seed });
  land();
  $("curves").scrollIntoView();
}

// Drawing

const partOf = (slot) => slot.closest("[data-part]") ?? slot;

// The other side's policy is greyed, so that the arrow keys pass over it.
function setOptions(select, options, value, taken) {
  const option = ([key, label]) => Object.assign(new Option(label, key), { disabled: key === taken });
  select.replaceChildren(...options.map(option));
  select.value = value;
}

function drawControls() {
  const { languages, baselines, policies, compares } = currentTask();
  const named = (places) => places.map((at) => [at, report.names[at]]);
  for (const control of all("[data-pair]")) control.hidden = !compares;
  $("task").value = chosen.task;
  setOptions($("baseline"), named(baselines), chosen.baseline, chosen.policy);
  setOptions($("policy"), named(policies), chosen.policy, chosen.baseline);
  $("swap").disabled = !baselines.includes(chosen.policy);
  const seeds = new Map(languages);
  setOptions($("language"), languages.map(([name]) => [name, name]), chosen.language);
  const own = seeds.get(chosen.language);
  if (!own.includes(chosen.seed)) chosen.seed = own[0];
  setOptions($("seed"), own.map((seed) => [seed, seed]), chosen.seed);
  $("seed").parentElement.hidden = own.length < 2;
  $("search").value = chosen.search;
  for (const card of all(".verdict")) card.ariaCurrent = +card.dataset.task === chosen.task;
}

function drawReadout() {
  $("fixed").hidden = !slider();
  if (!slider()) return;
  const { stops, labels } = slider();
  const stop = stops[chosen.stop];
  Object.assign($("stop"), { min: stops[0].epoch, max: stops.at(-1).epoch, value: stop.epoch });
  const item = (label, index) => element("div", {}, element("dt", {}, label), element("dd", {}, stop.readout[index]));
  $("readout").replaceChildren(...labels.map(item));
}

async function follow(slot) {
  const stop = slider()?.stops[chosen.stop];
  if (!stop || !slot.view?.figure || slot.undrawn || slot.stop === stop) return;
  slot.stop = stop;
  await Plotly.restyle(plotIn(slot), ...structuredClone(stop[slot.dataset.follows]));
}

async function drawStop() {
  drawReadout();
  for (const slot of all("[data-follows]")) await follow(slot);
}

function clear(slot, ...children) {
  if (plotIn(slot)) Plotly.purge(plotIn(slot));
  slot.replaceChildren(...children);
}

const showTable = (slot) => drawTable(slot, chosen.search, { onLanguage: showLanguage, onSort: writeLink });

// A figure only gets its room here, so that the page has its height before the slow drawing starts.
function fillSlot(slot) {
  const pair = slot.dataset.task && hasReadersPair(slot.dataset.task) ? "/{baseline}/{policy}" : "";
  const name = fill(slot.dataset.view + pair);
  const view = report.views[name] ?? (slot.dataset.absent && { absent: slot.dataset.absent });
  const key = view?.figure?.data.some(marksOnePolicy) ? fill(`${name}/{baseline}/{policy}`) : name;
  if (slot.key === key) return;
  Object.assign(slot, { key, view, undrawn: Boolean(view?.figure) });
  partOf(slot).hidden = !view;
  const button = partOf(slot).querySelector("button.save");
  if (button) button.hidden = !view?.figure && !view?.table;
  if (!view) clear(slot);
  else if (view.absent) clear(slot, element("p", { className: "empty" }, view.absent));
  else if (view.table) showTable(slot);
  // Escaped by the template that made it.
  else if (view.html) slot.innerHTML = view.html;
  else if (!plotIn(slot)) clear(slot, element("div", { className: "plot", style: `height: ${view.figure.layout.height}px` }));
}

const marksOnePolicy = (trace) => Number.isInteger(trace.meta?.policy);

// Of many policies, the chosen two are marked. The one drawn first is larger, to show around the other.
function forPair(trace) {
  if (!marksOnePolicy(trace)) return trace;
  const pair = [chosen.baseline, chosen.policy].map((at) => currentTask().policies.indexOf(at));
  const place = pair.sort((a, b) => a - b).indexOf(trace.meta.policy);
  const size = trace.meta.sizes[place === 0 ? 0 : 1];
  return { ...trace, visible: place >= 0 || "legendonly", marker: { ...trace.marker, size } };
}

async function drawFigure(slot) {
  const { data, layout } = slot.view.figure;
  const fresh = !plotIn(slot);
  const plot = slot.firstChild;
  Object.assign(slot, { undrawn: false, stop: slider()?.stops[slider().start] });
  await drawPlot(plot, { data: data.map(forPair), layout }, { displayModeBar: false, showTips: false });
  if (!fresh) return;
  plot.on("plotly_click", ({ points: [point] }) => {
    const row = Array.isArray(point.pointNumber) ? point.pointNumber[0] : point.pointNumber;
    const language = point.data.meta?.languages?.[row];
    if (language !== undefined) showLanguage(language, point.data.meta.seeds?.[row]);
    else if (point.data.meta?.slider) choose({ stop: row });
  });
}

function isOnScreen(slot) {
  const { top, bottom } = slot.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// `arrive` scrolls once the page has its height, and returns a function that corrects for figures that grew.
async function draw(arrive) {
  const mine = ++turn;
  document.body.ariaBusy = "true";
  drawControls();
  drawReadout();
  const slots = all("[data-view]");
  slots.forEach(fillSlot);
  for (const section of all("section")) {
    section.hidden = !section.querySelector(".card:not([hidden])");
    for (const anchor of all(`nav a[data-section="${section.id}"]`)) anchor.hidden = section.hidden;
  }
  document.documentElement.style.scrollPaddingTop = `${$("bar").offsetHeight + 12}px`;
  const stay = arrive?.();
  for (const slot of new Set([...slots.filter(isOnScreen), ...slots])) {
    const { undrawn } = slot;
    if (undrawn) await drawFigure(slot);
    if (slot.dataset.follows) await follow(slot);
    if (undrawn) {
      stay?.();
      // Let the browser paint and take input between figures.
      await new Promise((resume) => setTimeout(resume));
    }
    if (mine !== turn) return;
  }
  document.body.ariaBusy = "false";
}

// Saving

async function saveView(button) {
  const slot = partOf(button).querySelector("[data-view]");
  if (button.dataset.saves) {
    const { file, csv } = report.views[fill(button.dataset.saves)];
    return saveCsv(file, csv);
  }
  const { file, table } = slot.view;
  if (table) {
    const search = table.by_language && chosen.search.trim().replace(/[^\p{L}\p{N}]+/gu, "_").slice(0, 20);
    return saveCsv(file + (search ? `-search-${search}` : ""), shownCsv(slot));
  }
  if (slot.undrawn) await drawFigure(slot);
  if (slot.dataset.follows) await follow(slot);
  const name = file + (slot.dataset.follows ? `-at-${slider().stops[chosen.stop].epoch}` : "");
  const plot = plotIn(slot);
  const size = { width: Math.max(plot.clientWidth, 640), height: plot.clientHeight };
  save(`${name}.svg`, await Plotly.toImage(plot, { format: "svg", imageDataOnly: true, ...size }), "image/svg+xml");
}

// Listening

function listenToSlider() {
  const move = (stop) => {
    chosen.stop = Math.max(0, Math.min(slider().stops.length - 1, stop));
    drawStop();
  };
  // The slider lies under the figure's axis, and snaps to the stops, which need not be evenly spaced.
  $("stop").oninput = () => {
    const distances = slider().stops.map(({ epoch }) => Math.abs(epoch - $("stop").value));
    move(distances.indexOf(Math.min(...distances)));
  };
  $("stop").onkeydown = (event) => {
    const page = Math.ceil(slider().stops.length / 10);
    const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -page, PageUp: page }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    move(chosen.stop + step);
  };
  for (const kind of ["change", "keyup", "pointerup"]) $("stop").addEventListener(kind, writeLink);
}

function listen() {
  $("task").onchange = () => chooseTask(+$("task").value);
  for (const id of ["baseline", "policy"]) $(id).onchange = () => choose({ [id]: +$(id).value, paired: true });
  for (const id of ["language", "seed"]) $(id).onchange = () => choose({ [id]: $(id).value });
  $("swap").onclick = () => choose({ baseline: chosen.policy, policy: chosen.baseline, paired: true });
  $("unknown").lastChild.onclick = () => choose({});
  listenToSlider();
  $("search").oninput = () => {
    chosen.search = $("search").value;
    showTable($("languages").querySelector("[data-view]"));
    writeLink();
  };
  for (const card of all(".several .verdict")) {
    card.onclick = () => +card.dataset.task !== chosen.task && chooseTask(+card.dataset.task);
  }
  for (const button of all("button.save")) button.onclick = () => saveView(button);
  // A link to the address that is open changes no hash, but the reader may have scrolled away.
  for (const anchor of all("nav a")) {
    anchor.onclick = () => {
      if (anchor.href === location.href) $(anchor.dataset.section).scrollIntoView();
    };
  }
  history.scrollRestoration = "manual";
  addEventListener("hashchange", followLink);
  // Two clicks on one language are two steps with one address, so Back changes no hash.
  addEventListener("popstate", ({ state }) => state && location.href === shownAddress && land());
  addEventListener("scrollend", () => document.body.ariaBusy === "false" && rememberPlace());
  onNewWidth(() => {
    for (const slot of all("[data-view]")) slot.key = undefined;
    draw();
  });
}

unpacking.then((content) => {
  report = content;
  listen();
  followLink();
});

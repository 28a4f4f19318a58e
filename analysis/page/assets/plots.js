// Fitting a finished figure to the width that it is given.

const PHONE = matchMedia("(max-width: 600px)");
const LEGEND_ROOM = 50; // pixels of a figure's height that its legend may take
const COLOUR_BAR_ROOM = 100;
const LETTER_WIDTH = 7;

function wrapped(name, letters) {
  const line = new RegExp(`(.{1,${letters}})(?: |$)`, "g");
  return name.split("<br>").map((part) => part.replace(line, "$1<br>").replace(/<br>$/, "")).join("<br>");
}

// The middle goes, as in the figure's own short names. An entity such as &amp; is one letter.
function shortened(name) {
  const letters = name.match(/&[#\w]+;|./gsu) ?? [];
  return letters.length > 13 ? [...letters.slice(0, 6), "…", ...letters.slice(-6)].join("") : name;
}

// What stands beside the panel moves or shrinks, so that the panel keeps most of the width.
function fitToPhone(data, layout) {
  // A drag must scroll the page.
  layout.dragmode = false;
  for (const [key, axis] of Object.entries(layout)) {
    if (!/^[xy]axis/.test(key)) continue;
    if (axis.ticktext) axis.ticktext = axis.ticktext.map(shortened);
    if (axis.categoryarray) axis.labelalias = Object.fromEntries(axis.categoryarray.map((name) => [name, shortened(name)]));
    if (axis.ticktext || axis.categoryarray) axis.tickfont.size = Math.min(axis.tickfont.size ?? 12, 10);
  }
  for (const { colorbar } of data.filter((trace) => trace.colorbar)) {
    Object.assign(colorbar, { orientation: "h", y: 0, yanchor: "top", ypad: 42, len: 200 });
    Object.assign(colorbar.title, { side: "bottom", text: colorbar.title.text.replaceAll("<br>", " ") });
    layout.height += COLOUR_BAR_ROOM;
  }
}

async function drawPlot(plot, figure, config) {
  // Plotly writes into what it is given.
  const { data, layout } = structuredClone(figure);
  layout.width = plot.clientWidth;
  if (PHONE.matches) fitToPhone(data, layout);
  const letters = Math.max(12, Math.floor((layout.width - 130) / LETTER_WIDTH));
  for (const trace of data) if (trace.name?.length > letters) trace.name = wrapped(trace.name, letters);
  // The legend names everything, without a scroll bar, and the figure grows to make room for it.
  layout.legend = { ...layout.legend, maxheight: 10_000 };
  plot.style.height = `${layout.height}px`;
  await Plotly.react(plot, data, layout, config);
  const more = Math.ceil(plot.querySelector(".legend .bg")?.getAttribute("height") - LEGEND_ROOM);
  if (!(more > 0)) return;
  plot.style.height = `${layout.height + more}px`;
  await Plotly.relayout(plot, { height: layout.height + more });
}

function onNewWidth(redraw) {
  let width = innerWidth;
  let waiting;
  addEventListener("resize", () => {
    // A phone's address bar changes the height at every scroll.
    if (width === innerWidth) return;
    width = innerWidth;
    clearTimeout(waiting);
    waiting = setTimeout(redraw, 100);
  });
}

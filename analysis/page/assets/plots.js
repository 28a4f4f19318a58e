// Fitting a finished figure to the width that it is given.

const PHONE = matchMedia("(max-width: 600px)");
const LEGEND_ROOM = 50; // pixels of a figure's height that its legend may take
const LETTER_WIDTH = 7;

function wrapped(name, letters) {
  const line = new RegExp(`(.{1,${letters}})(?: |$)`, "g");
  return name.split("<br>").map((part) => part.replace(line, "$1<br>").replace(/<br>$/, "")).join("<br>");
}

async function drawPlot(plot, figure, config) {
  // Plotly writes into what it is given.
  const { data, layout } = structuredClone(figure);
  layout.width = plot.clientWidth;
  // A drag must scroll the page.
  if (PHONE.matches) layout.dragmode = false;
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

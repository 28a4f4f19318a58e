// The address holds the section and every choice, by name: report.html#curves?task=transl&language=tamil

let landedIn;
let shownAddress;

function readLink() {
  const [, section, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  return { section, named: new URLSearchParams(query) };
}

function link(section, named) {
  const query = String(new URLSearchParams(named)).replaceAll("%3A", ":");
  return `#${section}${query && "?"}${query}`;
}

function rewriteHistory(state, address, how = "replaceState") {
  // Browsers refuse after some hundred changes in a few seconds, and so do previews of attachments.
  try {
    history[how](state, "", address);
    shownAddress = location.href;
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
}

// Where a reload or the Back button returns to. The browser would try before the page has its height.
function rememberPlace() {
  // A scroll can end after a click has changed the address. That place belongs to the section before.
  if (readLink().section !== landedIn) return;
  const top = parseFloat(document.documentElement.style.scrollPaddingTop);
  const card = [...document.querySelectorAll(".card[id]")].find((one) => one.getBoundingClientRect().bottom > top);
  rewriteHistory(card ? { id: card.id, offset: card.getBoundingClientRect().top } : null);
}

// Returns a function that goes there again, unless the reader has moved on since.
function land() {
  landedIn = readLink().section;
  shownAddress = location.href;
  const { id, offset } = history.state ?? { id: landedIn };
  const target = id && document.getElementById(id);
  let moved = false;
  for (const kind of ["wheel", "pointerdown", "keydown"]) addEventListener(kind, () => (moved = true), { once: true });
  const go = () => {
    if (!target || moved) return;
    if (offset === undefined) target.scrollIntoView();
    else scrollBy(0, target.getBoundingClientRect().top - offset);
  };
  go();
  return go;
}

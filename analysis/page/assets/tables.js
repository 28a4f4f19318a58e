// Tables that sort, search and save. Every cell arrives formatted, and is set as text.

const ROWS_SHOWN = 500;
const LONGEST_UNBROKEN = 24;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function save(name, content, type) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// The byte order mark tells spreadsheets that the names are UTF-8.
const saveCsv = (name, text) => save(`${name}.csv`, `\ufeff${text}`, "text/csv;charset=utf-8");

// The rows that the search has left, in the order on the screen.
function shownCsv({ view: { table }, rows }) {
  const [header, ...lines] = table.csv;
  const lineOf = new Map(table.rows.map((row, at) => [row, lines[at]]));
  return header + rows.map((row) => lineOf.get(row)).join("");
}

// A long name is broken into lines, or it alone would make the table too wide.
function breakable(tag, text, inHeading) {
  const pieces = inHeading ? text.split(" ") : [text];
  return element(tag, { className: pieces.some(({ length }) => length > LONGEST_UNBROKEN) ? "long" : "" }, text);
}

function cellContent(cell, inHeading = false) {
  const parts = [breakable("bdi", cell.text, inHeading)];
  if (cell.colour) {
    parts.unshift(element("span", { className: `swatch ${cell.symbol}`, style: `background: ${cell.colour}` }));
  }
  if (cell.note) parts.push(breakable("small", cell.note, inHeading));
  for (const badge of cell.badges ?? []) parts.push(element("span", { className: "badge" }, badge));
  return parts;
}

function folded(text) {
  return text.normalize("NFKD").replace(/\p{Mn}/gu, "").toLowerCase();
}

function sorted(rows, table, [column, direction]) {
  const sign = direction === "down" ? -1 : 1;
  if (!table.columns[column].numeric) {
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    return rows.toSorted((a, b) => sign * compare(a[column].text, b[column].text));
  }
  // Cells without a value go last in either direction.
  const valued = rows.filter((row) => row[column].value != null);
  valued.sort((a, b) => sign * (a[column].value - b[column].value));
  return valued.concat(rows.filter((row) => row[column].value == null));
}

function headerCell(column, index, order, reorder) {
  const cell = element("th", { scope: "col", className: column.numeric ? "number" : "" });
  const direction = order?.[0] === index && order[1];
  if (direction) cell.ariaSort = direction === "down" ? "descending" : "ascending";
  const onclick = () => reorder([index, direction === "up" ? "down" : "up"]);
  const content = cellContent(column, true);
  cell.append(...(reorder ? [element("button", { type: "button", onclick }, ...content)] : content));
  return cell;
}

function bodyRow(row, table, onLanguage) {
  const cells = row.map((cell, index) => {
    const column = table.columns[index];
    let content = cellContent(cell);
    if (table.by_language && index === 0) {
      content = [element("button", { type: "button", onclick: () => onLanguage(cell.text) }, ...content)];
    }
    const blank = !cell.text && !cell.note;
    const node = element("td", { className: (column.numeric ? "number" : "name") + (blank ? " blank" : "") }, ...content);
    node.dataset.label = column.text;
    return node;
  });
  return element("tr", {}, ...cells);
}

// A table that is too wide shows each row as a block of labelled figures.
function fitTable(slot) {
  const box = slot.querySelector(".scroll");
  box.classList.remove("stacked");
  box.classList.toggle("stacked", box.scrollWidth > box.clientWidth);
}

function drawTable(slot, search, actions) {
  const { table } = slot.view;
  const reorder = (order) => {
    slot.order = order;
    drawTable(slot, search, actions);
    slot.querySelectorAll("th button")[order[0]].focus({ preventScroll: true });
    actions.onSort();
  };
  const wanted = folded(search.trim());
  let rows = table.rows;
  if (table.by_language && wanted) rows = rows.filter((row) => folded(row[0].text).includes(wanted));
  if (table.sortable && slot.order?.[0] < table.columns.length) rows = sorted(rows, table, slot.order);
  slot.rows = rows;

  const head = table.columns.map((column, index) => headerCell(column, index, slot.order, table.sortable && reorder));
  const body = rows.slice(0, ROWS_SHOWN).map((row) => bodyRow(row, table, actions.onLanguage));
  const grid = element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body));
  slot.replaceChildren(element("div", { className: "scroll" + (table.sortable ? " sortable" : "") }, grid));
  fitTable(slot);

  const notes = [...table.notes];
  if (rows.length === 0) notes.unshift("No language matches.");
  if (rows.length > ROWS_SHOWN) {
    notes.unshift(`The first ${ROWS_SHOWN} of ${rows.length} rows. Searching, sorting and the CSV file cover them all.`);
  }
  if (notes.length) slot.append(element("p", { className: "hint lines" }, notes.join("\n")));
}

// Tables that sort, search and save. Every cell arrives formatted, and is set as text.

const ROWS_SHOWN = 500;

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

function cellContent(cell) {
  const parts = [element("bdi", {}, cell.text)];
  if (cell.colour) parts.unshift(element("span", { className: "swatch", style: `background: ${cell.colour}` }));
  if (cell.note) parts.push(element("small", {}, cell.note));
  for (const badge of cell.badges ?? []) parts.push(element("span", { className: "badge" }, badge));
  return parts;
}

function folded(text) {
  return text.normalize("NFKD").replace(/\p{Mn}/gu, "").toLowerCase();
}

function sorted(rows, table, { column, descending }) {
  const sign = descending ? -1 : 1;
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
  const active = order?.column === index;
  if (active) cell.ariaSort = order.descending ? "descending" : "ascending";
  const onclick = () => reorder({ column: index, descending: active && !order.descending });
  const content = cellContent(column);
  cell.append(...(reorder ? [element("button", { type: "button", onclick }, ...content)] : content));
  return cell;
}

function bodyRow(row, table, chooseLanguage) {
  const cells = row.map((cell, index) => {
    const className = table.columns[index].numeric ? "number" : "";
    if (!table.by_language || index > 0) return element("td", { className }, ...cellContent(cell));
    const onclick = () => chooseLanguage(cell.text);
    return element("td", {}, element("button", { type: "button", onclick }, ...cellContent(cell)));
  });
  return element("tr", {}, ...cells);
}

function drawTable(slot, table, search, chooseLanguage) {
  const reorder = (order) => {
    slot.order = order;
    drawTable(slot, table, search, chooseLanguage);
    slot.querySelectorAll("th button")[order.column].focus({ preventScroll: true });
  };
  const wanted = folded(search.trim());
  let rows = table.rows;
  if (table.by_language && wanted) rows = rows.filter((row) => folded(row[0].text).includes(wanted));
  if (slot.order && slot.order.column < table.columns.length) rows = sorted(rows, table, slot.order);

  const head = table.columns.map((column, index) => headerCell(column, index, slot.order, table.sortable && reorder));
  const body = rows.slice(0, ROWS_SHOWN).map((row) => bodyRow(row, table, chooseLanguage));
  const grid = element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body));
  const scrolled = slot.querySelector(".scroll")?.scrollLeft ?? 0;
  slot.replaceChildren(element("div", { className: "scroll" }, grid));
  slot.firstChild.scrollLeft = scrolled;

  const notes = [...table.notes];
  if (rows.length === 0) notes.unshift("No language matches.");
  if (rows.length > ROWS_SHOWN) {
    notes.unshift(`The first ${ROWS_SHOWN} of ${rows.length} rows. Searching, sorting and the CSV file cover them all.`);
  }
  if (notes.length) slot.append(element("p", { className: "hint" }, notes.join(" ")));
}

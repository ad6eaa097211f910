// Filtering, sorting and closing a row. The page can be read without any of this.
const [table, filters, words, state, shown] = ["table", "filters", "words", "state", "shown"].map((id) =>
  document.getElementById(id),
);
const rows = [...table.tBodies];
const texts = new Map(rows.map((row) => [row, row.rows[0].textContent.toLowerCase()]));

function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const isInState = !state.value || row.dataset.state.split(" ").includes(state.value);
    row.hidden = !(isInState && wanted.every((word) => texts.get(row).includes(word)));
  }
  shown.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} questions`;
}

function sortBy(heading) {
  const way = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = way === 1 ? "ascending" : "descending";
  const collator = new Intl.Collator(undefined, { numeric: true });
  const keyed = rows.map((row) => {
    const cell = row.rows[0].cells[heading.cellIndex];
    return { row, number: Number(cell.dataset.sort), text: cell.textContent.trim() };
  });
  // Rows without a number stay last, whichever way the others go.
  keyed.sort(
    (a, b) =>
      isNaN(a.number) - isNaN(b.number) || way * (a.number - b.number || collator.compare(a.text, b.text)),
  );
  const sorted = new DocumentFragment();
  for (const { row } of keyed) sorted.append(row);
  table.append(sorted);
}

function setOpen(row, isOpen) {
  row.classList.toggle("open", isOpen);
  row.querySelector("a").ariaExpanded = isOpen;
}

function openLinked() {
  const row = rows.find((each) => `#${each.id}` === location.hash);
  if (row) {
    row.hidden = false;
    setOpen(row, true);
    row.scrollIntoView();
  }
}

for (const heading of table.tHead.rows[0].cells) {
  const button = Object.assign(document.createElement("button"), { textContent: heading.textContent });
  button.addEventListener("click", () => sortBy(heading));
  heading.replaceChildren(button);
}
table.addEventListener("click", (event) => {
  const row = event.target.closest('th > a[href^="#q"]')?.closest("tbody");
  if (row && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    setOpen(row, !row.classList.contains("open"));
    history.replaceState(null, "", row.classList.contains("open") ? `#${row.id}` : "#questions");
  }
});
filters.addEventListener("input", filter);
filters.addEventListener("change", filter);
addEventListener("hashchange", openLinked);
document.body.classList.add("scripted");
filters.hidden = false;
filter();
openLinked();

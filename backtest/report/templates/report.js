// Filtering, sorting and opening a row, all kept in the address. The page can be read without any of this.
const [table, filters, shown] = ["table", "filters", "shown"].map((id) => document.getElementById(id));
const controls = [...filters.querySelectorAll("input, select")];
const [words, state, type] = controls;
const headings = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies];
const texts = new Map();
let order = ""; // a column's number, counted from 1, with a minus if it descends

// These letters have no accent that can be taken off.
const PLAIN = { ł: "l", ø: "o", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", ς: "σ", "’": "'" };

function plain(text) {
  const letters = text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "");
  return letters.replace(/[^\0-~]/g, (letter) => PLAIN[letter] ?? letter);
}

function has(row, word) {
  if (!texts.has(row)) texts.set(row, plain(row.dataset.words));
  return texts.get(row).includes(word);
}

function filter() {
  const wanted = plain(words.value).split(/\s+/).filter(Boolean);
  for (const row of rows) {
    const isInState = !state.value || row.dataset.state.split(" ").includes(state.value);
    const isOfType = !type.value || row.dataset.type === type.value;
    row.hidden = !(isInState && isOfType && wanted.every((word) => has(row, word)));
  }
  shown.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} questions`;
}

function sort(wanted) {
  if (wanted === order) return;
  order = wanted;
  const [column, way] = [Math.abs(order) - 1, Math.sign(order)];
  for (const each of headings) each.ariaSort = null;
  let sorted = rows;
  if (headings[column]) {
    headings[column].ariaSort = way === 1 ? "ascending" : "descending";
    const collator = new Intl.Collator(undefined, { numeric: true });
    const keyed = rows.map((row) => {
      const cell = row.rows[0].cells[column];
      return { row, number: Number(cell.dataset.sort), text: cell.textContent.trim() };
    });
    // Rows without a number stay last, whichever way the others go.
    keyed.sort(
      (a, b) =>
        isNaN(a.number) - isNaN(b.number) || way * (a.number - b.number || collator.compare(a.text, b.text)),
    );
    sorted = keyed.map(({ row }) => row);
  }
  const fragment = new DocumentFragment();
  for (const row of sorted) fragment.append(row);
  table.append(fragment);
}

function setOpen(row, isOpen) {
  row.classList.toggle("open", isOpen);
  row.querySelector("a").ariaExpanded = isOpen;
  const link = row.querySelector(".link a");
  if (link.nextElementSibling) return;
  const button = Object.assign(document.createElement("button"), { textContent: "Copy link" });
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(link.href);
      button.textContent = "Copied";
    } catch {
      prompt("Copy this link:", link.href);
    }
  });
  link.after(button);
}

function writeAddress(row) {
  const pairs = [...controls.map((each) => [each.id, each.value]), ["sort", order]];
  const parts = [row?.id, String(new URLSearchParams(pairs.filter(([, value]) => value)))];
  history.replaceState(null, "", `#${parts.filter(Boolean).join("&") || "questions"}`);
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  for (const each of controls) each.value = address.get(each.id) ?? "";
  filter();
  sort(address.get("sort") ?? "");
  const row = address.has("q") && rows.find((each) => decodeURIComponent(each.id) === `q=${address.get("q")}`);
  if (row) {
    row.hidden = false;
    setOpen(row, true);
    row.scrollIntoView();
  }
}

for (const [column, heading] of headings.entries()) {
  const button = Object.assign(document.createElement("button"), { textContent: heading.textContent });
  const first = heading.matches(".rivals") ? -(column + 1) : column + 1; // the widest gap is wanted first
  button.addEventListener("click", () => {
    sort(String(order === String(first) ? -first : first));
    writeAddress();
  });
  heading.replaceChildren(button);
}
table.addEventListener("click", (event) => {
  const row = event.target.closest('th > a[href^="#q="]')?.closest("tbody");
  if (row && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    setOpen(row, !row.classList.contains("open"));
    writeAddress(row.classList.contains("open") ? row : null);
  }
});
for (const name of ["input", "change"]) {
  filters.addEventListener(name, () => {
    filter();
    writeAddress();
  });
}
addEventListener("hashchange", readAddress);
document.body.classList.add("scripted");
filters.hidden = false;
readAddress();

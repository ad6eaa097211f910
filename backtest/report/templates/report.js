// Filtering, sorting and opening a row, all kept in the address. The page can be read without any of this.
const [section, filters, shown, notice, table] = ["questions", "filters", "shown", "notice", "table"].map((id) =>
  document.getElementById(id),
);
const controls = [...filters.querySelectorAll("input, select")];
const [words, state, type] = controls;
const headings = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies];
const texts = new Map();
let order = ""; // a column's number, counted from 1, with a minus if it descends
let isTyping = false; // the letters of one search are one step for Back

// These letters have no accent that can be taken off.
const PLAIN = { ł: "l", ø: "o", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", ς: "σ", "’": "'" };
const IN_A_WORD = /[\p{L}\p{N}\p{M}]/u;
// These scripts put no spaces between their words, so a word may start anywhere.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}ー]/u;
const COPIED_FOR_MS = 2000;

function plain(text) {
  const letters = text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "");
  return letters.replace(/[^\0-~]/g, (letter) => PLAIN[letter] ?? letter);
}

// Returns what a row shows, with all of its question if that is clipped.
function textOf(row) {
  if (!texts.has(row)) {
    const parts = [];
    for (const element of row.querySelectorAll(":scope > tr:first-child, .whole")) {
      const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
      while (walker.nextNode()) parts.push(walker.currentNode.data);
    }
    texts.set(row, plain(parts.join(" ")));
  }
  return texts.get(row);
}

function continuesAWord(character) {
  return IN_A_WORD.test(character) && !UNSPACED.test(character);
}

function startsAWordIn(text, start) {
  for (let at = text.indexOf(start); at !== -1; at = text.indexOf(start, at + 1)) {
    if (at === 0 || !continuesAWord(text[at - 1]) || !continuesAWord(start[0])) return true;
  }
  return false;
}

function filter(alwaysShown) {
  const wanted = plain(words.value).split(/\s+/).filter(Boolean);
  for (const row of rows) {
    const isInState = !state.value || row.dataset.state.split(" ").includes(state.value);
    const isOfType = !type.value || row.dataset.type === type.value;
    const matches = isInState && isOfType && wanted.every((start) => startsAWordIn(textOf(row), start));
    row.hidden = !matches && row !== alwaysShown;
  }
  const count = rows.filter((row) => !row.hidden).length;
  shown.value = `${count.toLocaleString("en")} of ${rows.length.toLocaleString("en")} ${shown.dataset.noun}`;
  notice.textContent = count ? "" : "Nothing matches this filter.";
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
      setTimeout(() => (button.textContent = "Copy link"), COPIED_FOR_MS);
    } catch {
      prompt("Copy this link:", link.href);
    }
  });
  link.after(button);
}

function view(row) {
  const pairs = [...controls.map((each) => [each.id, each.value]), ["sort", order]];
  return [row?.id, String(new URLSearchParams(pairs.filter(([, value]) => value)))].filter(Boolean).join("&");
}

// Each entry of the history keeps the table's view, since a link to a section leaves it out of the address.
function writeAddress({ row, isAStep }) {
  const now = view(row);
  if (now === history.state) return;
  history[isAStep ? "pushState" : "replaceState"](now, "", `#${now || "questions"}`);
}

function followAddress() {
  isTyping = false;
  const wanted = location.hash.slice(1);
  const address = new URLSearchParams(wanted);
  if (["q", "sort", ...controls.map((each) => each.id)].some((name) => address.has(name))) {
    const row = showView(wanted);
    (row ?? section).scrollIntoView();
    // Sorting moves the rows, and Tab would start again from the top of the page.
    (row?.querySelector("a") ?? section.querySelector("h2")).focus({ preventScroll: true });
    history.replaceState(view(row), "");
  } else if (history.state === null) {
    history.replaceState(view(), "");
  } else {
    showView(history.state);
  }
}

// Returns the row that the view opens, if there is one.
function showView(wanted) {
  const address = new URLSearchParams(wanted);
  const unknown = [];
  for (const each of controls) {
    const value = address.get(each.id) ?? "";
    each.value = value;
    if (each.selectedIndex === -1) {
      unknown.push(`This report has no ${each.id} “${value}”.`);
      each.value = "";
    }
  }
  const id = address.get("q");
  const row = rows.find((each) => id !== null && decodeURIComponent(each.id) === `q=${id}`);
  if (id !== null && !row) unknown.push(`This report has no question with the id “${id}”.`);
  filter(row);
  sort(address.get("sort") ?? "");
  if (unknown.length) notice.textContent = unknown.join(" ");
  if (row) setOpen(row, true);
  return row;
}

for (const [column, heading] of headings.entries()) {
  const button = Object.assign(document.createElement("button"), { textContent: heading.textContent });
  const first = heading.matches(".rivals, .lost") ? -(column + 1) : column + 1; // the widest gap is wanted first
  button.addEventListener("click", () => {
    sort(String(order === String(first) ? -first : first));
    isTyping = false;
    writeAddress({ isAStep: true });
  });
  heading.replaceChildren(button);
}
table.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#q="]');
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault(); // following the link would drop the filter from the address
  const row = link.closest("tbody");
  const isOpen = link.matches(".link a") || !row.classList.contains("open");
  setOpen(row, isOpen);
  writeAddress({ row: isOpen ? row : null });
});
filters.addEventListener("input", (event) => {
  filter();
  writeAddress({ isAStep: !(isTyping && event.target === words) });
  isTyping = event.target === words;
});
words.addEventListener("change", () => (isTyping = false));
addEventListener("popstate", followAddress);
for (const link of document.querySelectorAll(".needs-script a")) {
  link.addEventListener("click", () => {
    if (link.hash === location.hash) followAddress(); // the address does not change, so nothing else would
  });
}
document.body.classList.add("scripted");
filters.hidden = false;
filter();
followAddress();

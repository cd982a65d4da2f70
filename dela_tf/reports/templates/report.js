const table = document.getElementById("labels");
const rows = [...table.tBodies[0].rows];
const collator = new Intl.Collator(undefined, { numeric: true });

for (const button of table.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    rows.sort((first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex].textContent);
      if (!heading.classList.contains("number")) return sign * collator.compare(a, b);
      // An undefined figure goes last either way.
      return isNaN(a) || isNaN(b) ? isNaN(a) - isNaN(b) : sign * (a - b);
    });
    table.tBodies[0].append(...rows);
  });
}

// Labels whose own name matches come first, and an exact name before all. "_" counts as a space.
const plain = (text) => text.toLowerCase().replace(/[\s_]+/g, " ").trim();
document.getElementById("filter").addEventListener("input", (event) => {
  const wanted = plain(event.target.value), words = wanted.split(" ");
  const holds = (text) => words.every((word) => text.includes(word));
  const ranks = new Map(rows.map((row) => {
    const name = plain(row.cells[0].textContent);
    return [row, [name === wanted, name.startsWith(wanted), holds(name), holds(plain(row.textContent))].indexOf(true)];
  }));
  for (const row of rows) row.hidden = ranks.get(row) < 0;
  table.tBodies[0].append(...rows.toSorted((first, second) => ranks.get(first) - ranks.get(second)));
});

const mistakes = [...document.querySelectorAll("#mistakes > li")];
const shownAtFirst = mistakes.filter((item) => !item.hidden).length;
document.getElementById("chosen")?.addEventListener("change", ({ target: { value } }) => {
  mistakes.forEach((item, place) => (item.hidden = value ? item.dataset.label !== value : place >= shownAtFirst));
});

const limitsForm = document.getElementById("limits");

function sortTable(table, heading) {
  const reversedOrders = { ascending: "descending", descending: "ascending" };
  const order = reversedOrders[heading.ariaSort] ?? heading.dataset.initialOrder;
  for (const cell of table.tHead.rows[0].cells) cell.ariaSort = cell === heading ? order : null;
  const sign = order === "ascending" ? 1 : -1;
  const getSortKey = (body) => {
    const cell = body.rows[0].cells[heading.cellIndex];
    return cell.dataset.value ?? cell.textContent;
  };
  const isNumeric = [...table.tBodies].some((body) => body.rows[0].cells[heading.cellIndex].dataset.value);
  const compareKeys = (a, b) => {
    if (a === "" || b === "") return (a === "") - (b === ""); // missing values sort last in both orders
    return sign * (isNumeric ? a - b : a.localeCompare(b, "en", { numeric: true }));
  };
  table.append(...[...table.tBodies].sort((a, b) => compareKeys(getSortKey(a), getSortKey(b))));
}

function isWithinLimits({ dataset }) {
  const { name, ms, mode, ram } = Object.fromEntries(new FormData(limitsForm));
  const isAtMost = (value, limit) => limit === "" || Number(value) <= Number(limit);
  return dataset.name.toLowerCase().includes(name.toLowerCase()) && isAtMost(dataset[mode], ms) && isAtMost(dataset.ram, ram);
}

for (const section of document.querySelectorAll(".ranking-section")) {
  const table = section.querySelector(".ranking");
  const bodiesByScore = [...table.tBodies];
  for (const heading of table.tHead.rows[0].cells) heading.addEventListener("click", () => sortTable(table, heading));
  for (const body of bodiesByScore) {
    body.rows[0].addEventListener("click", () => {
      body.rows[1].hidden = !body.rows[1].hidden;
      body.querySelector("button").ariaExpanded = !body.rows[1].hidden;
    });
  }
  limitsForm.addEventListener("input", () => {
    for (const body of bodiesByScore) body.hidden = !isWithinLimits(body);
    const best = bodiesByScore.find((body) => !body.hidden && body.dataset.ram);
    const status = section.querySelector(".best");
    status.hidden = ![...limitsForm.querySelectorAll("input")].some((input) => input.value);
    status.textContent = best ? `Best within your limits: ${best.dataset.name}` : "No system is within your limits.";
  });
}
limitsForm.addEventListener("submit", (event) => event.preventDefault());

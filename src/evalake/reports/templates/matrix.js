"use strict";
// Stored text reaches the page only as text nodes.
const $ = (id) => document.getElementById(id);
const read = (id) => ($(id) ? JSON.parse($(id).textContent) : null);
const words = (name) => name.replaceAll("_", " ");
const number = (count) => count.toLocaleString("en");
const signed = (value) => (value > 0 ? "+" : "") + value.toFixed(2);

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const PAGE = 100;
const { columns, filters, signs } = read("setup");
const rows = read("rows").map(([id, title, tags, rank, bits, cells], place) => ({
  id, title, tags, rank, bits, place,
  text: `${id}\n${title ?? ""}`.toLowerCase(),
  cells: cells.map((cell) => {
    if (!cell) return null;
    const [label, score, change, detail, delta, flaky, caseChanged] = cell;
    return { label, score, change, detail, delta, flaky, caseChanged };
  }),
}));
const state = { filter: 0, page: 0, column: null, direction: 1, shown: [] };

// Each sort gives a key that ascends. A case without one goes last.
function lowest(row, field, sign) {
  const values = row.cells.filter((cell) => cell?.[field] != null).map((cell) => sign * cell[field]);
  return values.length ? Math.min(...values) : Infinity;
}
const sorts = {
  saved: (row) => row.place,
  case: (row) => row.rank,
  score: (row) => lowest(row, "score", 1),
  highest: (row) => lowest(row, "score", -1),
  delta: (row) => lowest(row, "delta", 1),
  gain: (row) => lowest(row, "delta", -1),
  failures: (row) => -row.cells.filter((cell) => cell?.label === "fail").length,
  column: (row) => lowest({ cells: [row.cells[state.column]] }, "score", state.direction),
};

const chips = filters.flatMap((name, bit) => {
  if (bit && !rows.some((row) => row.bits & (1 << bit))) return [];
  const button = el("button", "", words(name), el("b"));
  button.onclick = () => { state.filter = bit; update(); };
  $("filters").append(button);
  return [{ button, bit }];
});
const heads = [...document.querySelectorAll("[data-column]")];

function update() {
  const tag = $("tag").value, search = $("search").value.trim().toLowerCase(), sort = $("sort").value;
  const found = rows.filter((row) => (!tag || row.tags.includes(tag)) && row.text.includes(search));
  for (const { button, bit } of chips) {
    button.lastChild.textContent = number(found.filter((row) => row.bits & (1 << bit)).length);
    button.ariaPressed = bit === state.filter;
  }
  heads.forEach((head, column) => {
    const direction = state.direction > 0 ? "ascending" : "descending";
    head.parentNode.ariaSort = sort === "column" && column === state.column ? direction : null;
  });
  state.shown = found.filter((row) => row.bits & (1 << state.filter));
  for (const row of state.shown) row.key = sorts[sort](row);
  state.shown.sort((a, b) => (a.key === b.key ? a.rank - b.rank : a.key - b.key));
  showPage(0);
}

function showPage(page) {
  state.page = page;
  const first = page * PAGE, total = state.shown.length, last = Math.min(first + PAGE, total);
  $("grid").tBodies[0].replaceChildren(...state.shown.slice(first, last).map(drawRow));
  $("range").textContent = total ? `${number(first + 1)}–${number(last)} of ${number(total)}` : "No case matches";
  $("previous").disabled = page === 0;
  $("next").disabled = last === total;
  $("previous").hidden = $("next").hidden = total <= PAGE;
  $("scroller").scrollTop = 0;
}

function drawRow(row) {
  const about = [row.title !== row.id && row.title, row.tags.join(", ")].filter(Boolean).join(" · ");
  const name = el("th", "", row.id, about && el("small", "", about));
  name.scope = "row";
  return el("tr", "", name, ...row.cells.map((cell, column) => drawCell(row, cell, column)));
}

function notes(cell) {
  return [
    cell.change === "new" && "new",
    cell.change === "errored" && cell.score != null && "not compared",
    cell.detail === "new_failure" && "new failure",
    cell.flaky && "flaky",
    cell.caseChanged && "case changed",
  ].filter(Boolean).join(", ");
}

function drawCell(row, cell, column) {
  if (!cell) return el("td");
  const moved = cell.change in signs && cell.delta != null;
  const value = cell.label && `${signs[cell.label]} ${cell.score?.toFixed(2) ?? words(cell.label)}`;
  const button = el("button", "",
    el("span", cell.label ?? "missing", value ?? "missing"),
    moved && el("b", "", `${signs[cell.change]} ${signed(cell.delta)}`),
    notes(cell) && el("small", "", notes(cell)));
  button.title = words([cell.label, cell.change, cell.detail].filter(Boolean).join(", "));
  button.onclick = () => openCell(row, cell, column);
  return el("td", moved ? cell.change : "", button);
}

const pill = (name) => el("span", `pill ${name}`, words(name));
const pairs = (items) =>
  el("dl", "", ...items.flatMap(([name, text]) => [el("dt", "", name), el("dd", "", el("pre", "", text))]));
const section = (title, body) => body && el("div", "", el("h3", "", title), body);

function drawGrade([grader, status, score, reason, judged]) {
  return el("div", "grade", pill(status), " ", el("b", "", grader), " ",
    judged && el("span", "judge", "AI judge"), score != null && ` ${score.toFixed(2)}`,
    reason && el("div", "", reason));
}

function drawTrial([label, score, output, latency, grades, { error, messages, calls }], index, all) {
  const facts = [score != null && `score ${score.toFixed(2)}`, latency && `${number(latency)} ms`];
  const trial = el("details", "trial",
    el("summary", "", all.length > 1 && `Trial ${index + 1} `, pill(label), " ",
      el("span", "muted", facts.filter(Boolean).join(" · "))),
    section("Error", error && el("pre", "", error)),
    section("Conversation", messages && pairs(messages)),
    section("Tool calls", calls && pairs(calls)),
    section("Answer", output != null && el("pre", output ? "" : "muted", output || "(empty)")),
    section("Grades", grades.length && el("div", "", ...grades.map(drawGrade))));
  trial.open = all.findIndex(([other]) => other === label) === index;
  return trial;
}

function openCell(row, cell, column) {
  const { name, baseline, sources } = columns[column];
  const sides = sources.filter(Boolean).map(([run, variant], index) => {
    const [fields, variants] = read(`${run}/${row.place}`) ?? [[], []];
    const trials = variants.find(([each]) => each === variant)?.[1];
    return { title: index ? `Baseline: ${baseline}` : name, fields, trials };
  });
  const fields = sides.find((side) => side.trials)?.fields ?? [];
  const about = [cell.detail && cell.detail !== "new_failure" && words(cell.detail), notes(cell)];
  $("cell-name").replaceChildren(el("span", "", row.id, row.title && row.title !== row.id && `: ${row.title}`,
    " ", cell.change && pill(cell.change), " ", el("small", "muted", about.filter(Boolean).join(", "))));
  $("cell-body").replaceChildren(el("div", "",
    section("Case", fields.length && pairs(fields)),
    section("The case in the baseline", cell.caseChanged && pairs(sides[1].fields)),
    el("div", "sides", ...sides.map(({ title, trials }) => el("section", "", el("h2", "", title),
      ...(trials?.map(drawTrial) ?? [el("p", "muted", "This case is not in the run.")]))))));
  $("cell").showModal();
  $("cell").scrollTop = 0;
}

heads.forEach((head, column) => {
  head.onclick = () => {
    const again = $("sort").value === "column" && state.column === column;
    Object.assign(state, { column, direction: again ? -state.direction : 1 });
    $("sort").value = "column";
    update();
  };
});
for (const link of document.querySelectorAll("[data-tag]")) {
  link.onclick = () => { $("tag").value = link.dataset.tag; update(); $("cases").scrollIntoView(); };
}
$("search").oninput = $("tag").onchange = $("sort").onchange = update;
$("previous").onclick = () => showPage(state.page - 1);
$("next").onclick = () => showPage(state.page + 1);
$("close").onclick = () => $("cell").close();
update();

// Which rows are listed: the text filter and the buttons that select one result.

const { createElement, formatCount, getElement, setPressed } = require("./utilities.js");
const {
  formatMetric, getChange, getExplanation, getListedMetrics, isSuspect,
} = require("./rows.js");

const RESULTS = [
  "CRASH", "FAIL", "FLAKY", "ERROR", "DRIFT", "CHANGED", "ADDED", "REMOVED", "XFAIL", "SKIP",
  "PASS",
];

const hasResult = (row, result) =>
  row.result === result || (result === "SUSPECT" && isSuspect(row));

/** Return the values that `row` shows. Labels are omitted, because they would match every row. */
function getSearchText(row) {
  const { action, metrics } = row;
  const values = [
    `${row.demo}/${row.name}`, row.result, isSuspect(row) && "suspect", getExplanation(row),
    ...row.reasons, ...Object.values(getChange(row)), metrics.change_kind, metrics.change_group,
    ...getListedMetrics(row).map(([name, value]) => formatMetric(name, value)),
    ...action.suspect_reasons, action.instruction, action.accept_argument,
    row.log_tail, ...Object.values(row.artifacts),
  ];
  return values.filter(Boolean).join(" ").toLowerCase();
}

class Filter {
  selectedResult = null;
  searchTexts = new Map();

  /** `onChange()` follows each change; `onCommit()` follows one that is not a typed character. */
  constructor(rows, { onChange, onCommit }) {
    Object.assign(this, { rows, onChange, onCommit, listedRows: new Set(rows) });
    for (const result of [...RESULTS, "SUSPECT"]) this.addResultButton(result);
    getElement("filter").oninput = () => this.applyFilter();
    getElement("show-all").onclick = () => this.clearFilter();
  }

  addResultButton(result) {
    const count = this.rows.filter((row) => hasResult(row, result)).length;
    if (!count) return;
    const segment = createElement("i");
    segment.style.flexGrow = count;
    const chip = createElement("button", "chip", createElement("b", "", `${count}`), ` ${result}`);
    segment.dataset.result = chip.dataset.result = result;
    chip.onclick = () => {
      this.selectedResult = this.selectedResult === result ? null : result;
      this.applyFilter();
      this.onCommit();
    };
    if (RESULTS.includes(result)) getElement("result-bar").append(segment);
    getElement("results").append(chip);
  }

  /** Return whether `row` contains `term` or, if `term` starts with "-", lacks what follows. */
  matchesTerm(row, term) {
    if (!this.searchTexts.has(row)) this.searchTexts.set(row, getSearchText(row));
    const text = this.searchTexts.get(row);
    return term.startsWith("-") ? !text.includes(term.slice(1)) : text.includes(term);
  }

  applyFilter() {
    const { rows, selectedResult } = this;
    const terms = getElement("filter").value.toLowerCase().split(/\s+/)
      .filter((term) => term && term !== "-");
    this.listedRows = new Set(rows.filter((row) =>
      (!selectedResult || hasResult(row, selectedResult)) &&
      terms.every((term) => this.matchesTerm(row, term))));
    for (const chip of getElement("results").children) {
      setPressed(chip, chip.dataset.result === selectedResult);
    }
    const hiddenCount = rows.length - this.listedRows.size;
    getElement("filtered").hidden = !hiddenCount;
    getElement("hidden-count").textContent =
      `${hiddenCount} of ${formatCount(rows.length, "row")} hidden`;
    this.onChange();
  }

  clearFilter() {
    getElement("filter").value = "";
    this.selectedResult = null;
    this.applyFilter();
  }
}

module.exports = { Filter };

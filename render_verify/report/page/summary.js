// The page's header: the run's verdict, its metadata and its notes.

const { createElement, formatCount, getElement, setChildren } = require("./utilities.js");

const isChangeList = ({ metadata, rows }) =>
  "base" in metadata || rows.some((row) => row.kind === "reference");

/** Return the headline, the result that determines its colour, and its symbol. */
function getVerdict(report) {
  const { rows } = report;
  const countRows = (result) => rows.filter((row) => row.result === result).length;
  const failureCount = rows.filter((row) => row.failed).length;
  if (isChangeList(report)) {
    const count = rows.length - failureCount;
    const text = count ? `${formatCount(count, "reference")} changed` : "No reference changed";
    if (failureCount) return [`${text}, ${failureCount} unreadable`, "ERROR", "!"];
    return [text, "CHANGED", "±"];
  }
  if (failureCount) {
    return [`${failureCount} of ${formatCount(rows.length, "check")} failed`, "FAIL", "✕"];
  }
  const driftCount = countRows("DRIFT"), xfailCount = countRows("XFAIL");
  if (!report.passed) return [xfailCount ? "No check passed" : "Nothing was checked", "FAIL", "✕"];
  const parts = [
    `${formatCount(countRows("PASS") + driftCount, "check")} passed`,
    driftCount && `${driftCount} drifting`,
    xfailCount && formatCount(xfailCount, "expected failure"),
  ];
  return [parts.filter(Boolean).join(", "), driftCount ? "DRIFT" : "PASS", "✓"];
}

function showSummary(report) {
  const { metadata, notes } = report;
  const [text, result, symbol] = getVerdict(report);
  getElement("verdict").textContent = text;
  getElement("summary").dataset.result = result;
  getElement("verdict-symbol").textContent = symbol;
  const runTitle = [report.tool, report.title].filter(Boolean).join(" · ");
  Object.assign(getElement("run-title"), { textContent: runTitle, title: runTitle });
  document.title = `${text} · ${runTitle}`;
  const truncateHash = (commit) => commit.replace(/^([0-9a-f]{10})[0-9a-f]+/, "$1");
  const buildField = (value, format) =>
    value && Object.assign(createElement("span", "", format(value)), { title: value });
  setChildren(getElement("metadata"), [
    buildField(metadata.base, (base) => `since ${truncateHash(base)}`),
    buildField(metadata.commit, (commit) => `commit ${truncateHash(commit)}`),
    buildField(metadata.host, String),
    buildField(metadata.time, (time) => time.replace(/T(\d\d:\d\d).*(Z|\+00:00)$/, " $1 UTC")),
  ]);
  const notesElement = getElement("notes");
  notesElement.hidden = !notes.length;
  notesElement.querySelector("summary").textContent = formatCount(notes.length, "note");
  setChildren(notesElement.querySelector("ul"), notes.map((note) => createElement("li", "", note)));
  getElement("no-rows").hidden = report.rows.length > 0 || isChangeList(report);
}

module.exports = { showSummary };

// The text of the open row: its result, its change, its metrics, its next step and its files.

const { capitalize, createElement, getElement, setChildren } = require("./utilities.js");
const {
  REGION_KINDS, buildNameElements, formatMetric, getAcceptCommand, getChange, getExplanation,
  getInstruction, getListedMetrics, getMetricLabel, getRoleLabel, isMetricInReasons,
  isReferenceChange, isSuspect,
} = require("./rows.js");
const { getFileBytes } = require("./loader.js");

const objectUrls = new Map();

function buildMetricCard(row, name, value) {
  const bounds = isReferenceChange(row) ? {} : row.bounds;
  const low = bounds[`min_${name}`] ?? undefined, high = bounds[`max_${name}`] ?? undefined;
  const limits = [["≥", low], ["≤", high]]
    .filter(([, limit]) => limit !== undefined)
    .map(([sign, limit]) => `${sign} ${formatMetric(name, limit)}`);
  // Bounds are applied before rounding, so a value that equals its bound may have violated it.
  const isRoundedToBound = (value === low || value === high) && isMetricInReasons(row, name);
  const isViolated = row.status !== "PASS" && (value < low || value > high || isRoundedToBound);
  const state = limits.length ? (isViolated ? "violated" : "satisfied") : "unbounded";
  const legendClass = REGION_KINDS.has(name) && `legend ${REGION_KINDS.get(name)}`;
  return createElement(
    "div", `metric ${state}`,
    createElement("dt", legendClass, [getMetricLabel(name), ...limits].join(" ")),
    createElement(
      "dd", "", formatMetric(name, value),
      limits.length && createElement("span", "sign", isViolated ? " ✕" : " ✓"),
    ),
  );
}

function buildMetricCards(row) {
  const cards = getListedMetrics(row).map(([name, value]) => buildMetricCard(row, name, value));
  const isUnbounded = (card) => card.classList.contains("unbounded");
  return cards.sort((a, b) => isUnbounded(a) - isUnbounded(b));
}

function showDetail(row) {
  const buildItems = (texts) => texts.map((text) => createElement("li", "", text));
  const { action } = row, change = getChange(row);
  const childrenById = {
    status: [row.result],
    suspect: [isSuspect(row) && "SUSPECT"],
    name: buildNameElements(row, true),
    meaning: [getExplanation(row)],
    reasons: buildItems(row.reasons),
    "change-kind": [change.kind],
    "change-description": [capitalize(change.description)],
    "suspect-reasons": buildItems(action.suspect_reasons),
    instruction: [getInstruction(row)],
    metrics: buildMetricCards(row),
    "log-tail": [row.log_tail],
    "confirm-warning": [isSuspect(row) && "This command confirms a suspect capture."],
    command: [getAcceptCommand(row)],
  };
  for (const id in childrenById) setChildren(getElement(id), childrenById[id]);
  // Where accepting is not the ordinary next step, the instruction is prominent and Copy is not.
  const hasWarning = Boolean(action.instruction) || isSuspect(row);
  getElement("next-step").classList.toggle("warning", hasWarning);
  getElement("copy").classList.toggle("primary", !hasWarning && row.needs_review);
  getElement("detail").dataset.result = row.result;
  getElement("viewer").hidden = !Object.keys(row.images).length;
  getElement("files").hidden = !Object.keys(row.artifacts).length;
  showFiles(row);
  if (row.log_tail) getElement("log-tail").scrollTop = getElement("log-tail").scrollHeight;
}

/** Build a link whose URL is valid from the start, so that a middle click gives the image too. */
function buildDownloadLink(row, role) {
  const { id } = row.images[role];
  if (!objectUrls.has(id)) {
    objectUrls.set(id, URL.createObjectURL(new Blob([getFileBytes(id)], { type: "image/png" })));
  }
  const parts = [row.demo, row.name.replace(/\.png$/i, ""), getRoleLabel(row, role).toLowerCase()];
  const stem = parts.filter(Boolean).join(".").replace(/[^\p{L}\p{N}_.-]+/gu, "-");
  const attributes = { href: objectUrls.get(id), download: `${stem}.png` };
  return Object.assign(createElement("a", "", "Save"), attributes);
}

function showFiles(row) {
  const entries = Object.entries(row.artifacts).flatMap(([role, path]) => {
    const link = getElement("files").open && row.images[role]?.id && buildDownloadLink(row, role);
    return [
      createElement("dt", "", getRoleLabel(row, role)),
      createElement("dd", "", createElement("code", "", path), link),
    ];
  });
  setChildren(getElement("files").querySelector("dl"), entries);
}

module.exports = { showDetail, showFiles };

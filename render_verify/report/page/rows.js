// Values and text that are derived from a row of the page's data, which writer.py defines.

const { capitalize, createElement } = require("./utilities.js");

const METRIC_LABELS = new Map([
  ["match_pct", ["Match", "%"]],
  ["max_delta", ["Max delta", ""]],
  ["psnr_db", ["PSNR", " dB"]],
  ["patch_px", ["Largest patch", " px"]],
  ["mean_shift", ["Mean shift", ""]],
  ["changed_px", ["Changed", " px"]],
  ["ignored_pct", ["Ignored", "%"]],
  ["offset", ["Offset", " px"]],
  ["patch_region", ["Patch region", ""]],
  ["changed_region", ["Changed region", ""]],
  ["roi", ["Measured region", ""]],
]);
// The kind of outline for each metric that is a rectangle.
const REGION_KINDS = new Map([
  ["patch_region", "patch"], ["changed_region", "changed"], ["roi", "roi"],
]);
// The page presents these in other ways than as a card.
const UNLISTED_METRICS = [
  "ignored_regions", "drift", "change", "change_kind", "change_description", "change_group",
];
// By cause, or else by result.
const EXPLANATIONS = {
  flat: "Blank frame. An image with nothing drawn proves nothing, so it is refused, not compared.",
  shape: "The sizes differ. Both images are shown at one scale, from their top left corners.",
  missing: "Nothing to compare. An image is missing.",
  FLAKY: "Unstable. Runs of the same build drew different pixels.",
  CRASH: "The program did not exit cleanly, which fails the run whatever it saved.",
  ERROR: "Not evaluated. This is not a verdict on the render.",
  DRIFT: "Drifting. It is within its bounds, but it differs by more than driver noise does.",
  XFAIL: "Expected failure. The manifest predicts it, so it does not fail the run.",
};
// For a row whose action has no command and no instruction: by status, cause or kind.
const DEFAULT_INSTRUCTIONS = {
  CRASH: "Fix what stopped the program, then run it again. The end of its log often says why.",
  FLAKY: "Make the scene repeatable: fix its seeds, clock and warm-up, or ignore what moves.",
  ERROR: "Fix the error above, then run again.",
  flat: "Find out why nothing was drawn. If the image is meant to be blank, allow flat images.",
  shape: "Capture at the reference's size or, if the new size is intended, replace the reference.",
  "missing actual": "Find out why it was not captured. If the shot is gone, delete its reference.",
  "missing reference": "If the capture is correct, add it to the references.",
  structural: "A structural check has no reference. Fix the render, or change the check's bounds.",
  other: "If the change is intended, replace the reference with the capture.",
};
const SUSPECT_INSTRUCTION =
  "This capture may be broken. Find the cause, and do not accept it unless it is intended.";

const numberFormat = new Intl.NumberFormat("en-US", { maximumFractionDigits: 6 });

const isReferenceChange = (row) => row.kind === "reference" && !row.failed;
const isSuspect = (row) => row.action.suspect_reasons.length > 0;
const getAcceptCommand = ({ action }) =>
  action.command && `${action.command} ${action.accept_argument}`;

function isNumberArray(value, length) {
  return Array.isArray(value) && value.length === length && value.every(Number.isFinite);
}

/** Return elements for the name of `row`, which may wrap after each separator. */
function buildNameElements(row, includesDemo) {
  const parts = row.name.split(/(?<=[_/:])/).flatMap((part) => [part, createElement("wbr")]);
  const demo = includesDemo && row.demo && createElement("span", "demo", `${row.demo} / `);
  return [demo, createElement("span", "check-name", ...parts)];
}

function getRoleLabel(row, role) {
  const { runs } = row.metrics;
  let labels = row.kind === "reference" ? ["Before", "After"] : ["Reference", "Capture"];
  if (row.status === "FLAKY" && isNumberArray(runs, 2)) labels = runs.map((run) => `Run ${run}`);
  return { reference: labels[0], actual: labels[1], diff: "Diff", log: "Log" }[role] ?? role;
}

/** Return the `{kind, rectangle}` of each region that `row` has. */
function getRegions({ metrics }) {
  const ignored = Array.isArray(metrics.ignored_regions) ? metrics.ignored_regions : [];
  return [
    ...[...REGION_KINDS].map(([name, kind]) => ({ kind, rectangle: metrics[name] })),
    ...ignored.map((rectangle) => ({ kind: "ignored", rectangle })),
  ].filter(({ rectangle }) => isNumberArray(rectangle, 4));
}

/** Return whether a reason of `row` names the metric `name`, which means that it broke a bound. */
function isMetricInReasons(row, name) {
  return row.reasons.some((reason) => reason.includes(`${name.replace(/_db$/, "")} `));
}

/** Return the rectangle that `row` opens on. A mean shift is not confined to the largest patch. */
function getInitialRegion(row) {
  const excludedKinds = ["ignored", isMetricInReasons(row, "mean_shift") && "patch"];
  return getRegions(row).find(({ kind }) => !excludedKinds.includes(kind))?.rectangle;
}

/** Return the [name, value] of each metric that has a card. */
function getListedMetrics(row) {
  return Object.entries(row.metrics)
    .filter(([name]) => row.kind === "structural" || !UNLISTED_METRICS.includes(name))
    .filter(([name]) => name !== "size" || !Object.keys(row.images).length);
}

const getMetricLabel = (name) => METRIC_LABELS.get(name)?.[0] ?? name;

function formatMetric(name, value) {
  const unit = METRIC_LABELS.get(name)?.[1] ?? "";
  if (value === "inf") return `∞${unit}`;
  if (typeof value === "number") return numberFormat.format(value) + unit;
  if (name === "size" && isNumberArray(value, 2)) return value.join("×");
  if (name === "offset" && isNumberArray(value, 2)) return value.join(", ") + unit;
  if (REGION_KINDS.has(name) && isNumberArray(value, 4)) {
    return `${value[2]}×${value[3]} at ${value[0]}, ${value[1]}`;
  }
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Return the `kind` and `description` of the change. A metric script's keys do not count. */
function getChange(row) {
  const metrics = row.kind === "structural" ? {} : row.metrics;
  const { change_kind: kind = "", change_description: description = "" } = metrics;
  return { kind: kind.replaceAll("_", " "), description };
}

/** Return one line about `row`. A leading path would push the cause of an error out of view. */
function getSummaryText(row) {
  const { metrics, artifacts, reasons: [reason = ""] } = row;
  if (isSuspect(row)) return row.action.suspect_reasons[0];
  if (getChange(row).description) return getChange(row).description;
  if (row.result === "PASS") return "";
  if (row.result !== "DRIFT" && "match_pct" in metrics && "max_delta" in metrics) {
    const format = (name) => formatMetric(name, metrics[name]);
    return `${format("match_pct")} match · max delta ${format("max_delta")}`;
  }
  const role = Object.keys(artifacts).find((key) => reason.startsWith(`${artifacts[key]}: `));
  if (role) return getRoleLabel(row, role) + reason.slice(artifacts[role].length);
  return reason.replace(/^(?:[A-Z]:)?[^:]*[/\\][^:]*\.\w+: /, "");
}

function getExplanation(row) {
  return EXPLANATIONS[row.needs_review && row.cause] ?? EXPLANATIONS[row.result] ?? "";
}

function getInstruction(row) {
  const { instruction, command } = row.action;
  if (instruction) return capitalize(instruction);
  if (isSuspect(row)) return SUSPECT_INSTRUCTION;
  if (command || !row.needs_review || isReferenceChange(row)) return "";
  const missingRole = row.artifacts.actual ? "reference" : "actual";
  const keys = [row.status, `${row.cause} ${missingRole}`, row.cause, row.kind, "other"];
  return DEFAULT_INSTRUCTIONS[keys.find((key) => key in DEFAULT_INSTRUCTIONS)];
}

module.exports = {
  REGION_KINDS, buildNameElements, formatMetric, getAcceptCommand, getChange, getExplanation,
  getInitialRegion, getInstruction, getListedMetrics, getMetricLabel, getRegions, getRoleLabel,
  getSummaryText, isMetricInReasons, isReferenceChange, isSuspect,
};

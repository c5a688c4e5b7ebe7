// The entry point: it connects the other modules, and handles navigation, keys and buttons.

const {
  accessStorage, copyText, createElement, formatCount, getElement, getNextCyclic, setChildren,
  setPressed,
} = require("./utilities.js");
const { getAcceptCommand, isSuspect } = require("./rows.js");
const { Loader } = require("./loader.js");
const { toDevicePixels } = require("./camera.js");
const { Comparison, VIEWS } = require("./comparison.js");
const { showDetail, showFiles } = require("./detail.js");
const { showSummary } = require("./summary.js");
const { Filter } = require("./filter.js");
const { List } = require("./list.js");
const { Marks, canMarkInBulk } = require("./marks.js");
const { Overview, buildGroups, updateBulkButton } = require("./overview.js");
const { OVERVIEW_ANCHOR, decodeAnchor, findLinkedRow, getAnchor } = require("./links.js");

const TOAST_MS = 2500;
const PAN_CSS_PX = 48;
const SPLIT_STEP = 0.05;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_CAPS = { " ": "space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
// The rows to decode in advance, as offsets from the open row, in order of priority.
const PREFETCH_OFFSETS = [1, 2, -1, 3];
// With more failures than this, a page that has groups opens on the overview.
const MAX_FAILURES_WITHOUT_OVERVIEW = 10;
// Replaces a command that was copied earlier, which would accept another row.
const NOTHING_TO_ACCEPT = "# nothing to accept";
const THEME_KEY = "render-verify theme";

const report = JSON.parse(getElement("report").textContent);
const { rows } = report, groups = buildGroups(report);
const failureCount = rows.filter((row) => row.failed).length;
const comparison = new Comparison(), { viewer } = comparison;
const loader = new Loader({
  onImages: (row) => row === list.current && showImages(),
  onThumbnail: (row, image) => overview.showThumbnail(row, image),
});
const filter = new Filter(rows, { onChange: onFilterChange, onCommit: openListedRow });
const marks = new Marks(rows, groups, report.metadata.time, showMarks);
const list = new List(rows, groups, { onRowClick, onGroupClick: visitOverview });
const overview = new Overview(rows, groups, loader, {
  onTileClick: onRowClick,
  onMarkClick: (row, event) => (event.shiftKey ? onRowClick(row, event) : toggleMark(row)),
  onGroupMark: (group) => toggleMarks(getListedRows(group)),
});
// The last row that the user opened or marked, and the last that the user marked.
let activeRow = null, lastToggledRow = null;
let toastTimer = 0;

const isOverviewOpen = () => !getElement("overview").hidden;
const getListedRows = (group) => group?.rows.filter((row) => filter.listedRows.has(row)) ?? [];

// Navigation

function setOverviewOpen(isOpen) {
  getElement("overview").hidden = !isOpen;
  getElement("detail").hidden = isOpen;
  setPressed(getElement("show-overview"), isOpen);
  setChildren(getElement("bad-link"), []);
}

function openRow(row) {
  activeRow = row;
  setOverviewOpen(false);
  list.selectRow(row);
  showDetail(row);
  showRowMarks();
  showPosition();
  showImages();
  // On a wide screen `main` scrolls, and on a narrow one the document does.
  const main = document.querySelector("main");
  main.scrollTop = 0;
  scrollBy(0, Math.min(0, main.getBoundingClientRect().top));
}

/** Open the overview, scrolled to `target` if that is a group or a row. */
function openOverview(target) {
  setOverviewOpen(true);
  overview.scrollToItem(target);
}

function showImages() {
  comparison.openRow(list.current, loader.getImages(list.current));
}

/** Return the rows that j and k visit: those that need review, unless the open row does not. */
function getNavigableRows() {
  const listedRows = [...filter.listedRows];
  const reviewRows = listedRows.filter((row) => row.needs_review);
  return list.current.needs_review && reviewRows.length ? reviewRows : listedRows;
}

/** Show the open row's index among the navigable rows, and decode the nearest of them. */
function showPosition() {
  const navigableRows = getNavigableRows(), { current } = list;
  const index = navigableRows.indexOf(current);
  getElement("position").textContent = index < 0 ? "" : `${index + 1} of ${navigableRows.length}`;
  const getNeighbor = (offset) => getNextCyclic(navigableRows, current, offset) ?? [];
  loader.prefetchRows([current, ...PREFETCH_OFFSETS.flatMap(getNeighbor)]);
}

function visitRow(row) {
  openRow(row);
  recordLocation();
}

function visitOverview(target) {
  openOverview(target);
  recordLocation();
}

function toggleOverview() {
  if (isOverviewOpen()) visitRow(list.current);
  else if (failureCount) visitOverview(activeRow);
}

/** Rows that a held key passes are not added to the history, which browsers rate-limit. */
function stepRow(direction, { repeat }) {
  const offset = isOverviewOpen() && filter.listedRows.has(list.current) ? 0 : direction;
  const row = getNextCyclic(getNavigableRows(), list.current, offset);
  if (row && repeat) openRow(row);
  else if (row) visitRow(row);
}

function onRowClick(row, { shiftKey }) {
  if (shiftKey) markRange(activeRow, row);
  else visitRow(row);
}

function onFilterChange() {
  list.showOnly(filter.listedRows);
  showMarks();
  if (!isOverviewOpen()) showPosition();
}

/** Open the first listed row if the filter hides all that the main area shows. */
function openListedRow() {
  const [firstRow] = filter.listedRows;
  const isListed = isOverviewOpen() ? firstRow?.failed : filter.listedRows.has(list.current);
  if (firstRow && !isListed) visitRow(firstRow);
}

const getCurrentAnchor = () => (isOverviewOpen() ? OVERVIEW_ANCHOR : getAnchor(list.current));

function recordLocation() {
  const hash = `#${getCurrentAnchor()}`;
  if (location.hash !== hash) history.pushState(null, "", hash);
}

function followLocation() {
  const anchor = location.hash.slice(1), linkedRow = findLinkedRow(rows, anchor);
  const isOverviewDefault = groups.length > 0 && failureCount > MAX_FAILURES_WITHOUT_OVERVIEW;
  if (anchor ? anchor === OVERVIEW_ANCHOR && failureCount : isOverviewDefault) {
    openOverview(activeRow);
  } else {
    const row = linkedRow ?? rows[0];
    if (!filter.listedRows.has(row)) filter.clearFilter();
    openRow(row);
    const message = `The link “${decodeAnchor(anchor)}” matches no row. This is the first.`;
    setChildren(getElement("bad-link"), [anchor && !linkedRow && message]);
  }
  if (!anchor) history.replaceState(null, "", `#${getCurrentAnchor()}`);
}

// Marking and copying

function showMarks() {
  list.showMarks(marks);
  overview.showRows(filter.listedRows, marks);
  showRowMarks();
  const formatLabel = (count) => `Mark ${count} listed`;
  updateBulkButton(getElement("mark-listed"), [...filter.listedRows], marks, formatLabel);
  const { namedRows } = marks, suspectCount = namedRows.filter(isSuspect).length;
  getElement("marked").hidden = !namedRows.length;
  getElement("copy-marked").textContent = `Copy ${namedRows.length} marked`;
  setChildren(getElement("marked-suspects"), [
    suspectCount && `Confirms ${formatCount(suspectCount, "suspect capture")}`,
  ]);
}

function showRowMarks() {
  const row = list.current, group = groups[row.group_index];
  setPressed(getElement("mark"), marks.isMarked(row));
  getElement("mark").setAttribute("aria-disabled", !row.action.command);
  const formatLabel = (count) => `Mark ${count} in ${group?.title.toLowerCase()}`;
  updateBulkButton(getElement("mark-group"), getListedRows(group), marks, formatLabel);
}

function toggleMark(row) {
  const shot = marks.findMarkedShot(row);
  if (shot) return showToast(`This crop is marked with ${shot.name}`);
  if (!row.action.command) return showToast("This row has no accept command to mark");
  activeRow = lastToggledRow = row;
  marks.setMarked([row], !marks.isMarked(row));
  list.selectRow(row); // The buttons that have appeared may have pushed it out of view.
}

/** Mark those of `selectedRows` that can be marked in bulk, and report how many could not. */
function markRows(selectedRows) {
  const candidates = selectedRows.filter(canMarkInBulk);
  marks.setMarked(candidates, true);
  const unmarkedRows = selectedRows.filter((row) => !marks.isMarked(row));
  const suspectCount = unmarkedRows.filter(isSuspect).length;
  const warning = suspectCount ? `; skipped ${formatCount(suspectCount, "suspect capture")}` : "";
  showToast(`Marked ${formatCount(candidates.length, "row")}${warning}`);
}

function toggleMarks(selectedRows) {
  if (marks.areAllMarked(selectedRows)) marks.setMarked(selectedRows, false);
  else markRows(selectedRows);
}

/** Mark the listed rows from `start` to `end`. If `start` is not listed, mark only `end`. */
function markRange(start, end) {
  const listedRows = [...filter.listedRows];
  const indexes = [start, end].map((row) => listedRows.indexOf(row)).filter((index) => index >= 0);
  activeRow = lastToggledRow = end;
  markRows(listedRows.slice(Math.min(...indexes), Math.max(...indexes) + 1));
}

async function copyCommands(commands, emptyMessage) {
  // One line, because a second pasted line would be read as the answer to the first one's prompt.
  const isCopied = await copyText(commands.join(" && ") || NOTHING_TO_ACCEPT);
  const count = commands.length;
  const message = count ? `Copied ${formatCount(count, "command")}` : emptyMessage;
  showToast(isCopied ? message : "The browser refused to copy; the clipboard is unchanged");
}

function copyMarkedRows() {
  copyCommands(marks.commands, "No row is marked");
}

function copyOpenRow() {
  if (isOverviewOpen()) return copyMarkedRows();
  copyCommands([getAcceptCommand(list.current)].filter(Boolean), "This row has no accept command");
}

// Keys and buttons

function showToast(message) {
  getElement("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => getElement("toast").replaceChildren(), TOAST_MS);
}

function toggleTheme() {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
  accessStorage((storage) => storage.setItem(THEME_KEY, root.dataset.theme));
}

function onArrowKey({ key, shiftKey }) {
  const distance = Math.ceil(toDevicePixels(PAN_CSS_PX) / viewer.camera.scale);
  if (shiftKey) viewer.moveProbe(ARROWS[key]);
  else viewer.panByPixels(ARROWS[key].map((sign) => sign * distance));
}

// Each command is [keys, the id of its button if any, its description in the key guide, action].
const PAGE_COMMANDS = [
  [["j"], "next", "Next row to review", (event) => stepRow(1, event)],
  [["k"], "previous", "Previous row to review", (event) => stepRow(-1, event)],
  [["g"], "show-overview", "Overview of the groups", toggleOverview],
  [["/"], null, "Filter; -word excludes, Esc clears", () => getElement("filter").select()],
  [["c"], "copy", "Copy the accept command", copyOpenRow],
  [["C"], "copy-marked", "Copy the marked rows' commands", copyMarkedRows],
  [["A"], "mark-listed", "Mark all listed rows", () => toggleMarks([...filter.listedRows])],
  [["t"], "theme", "Light or dark", toggleTheme],
  [["?"], "show-keys", "This guide", () => getElement("keys").showModal()],
];
// These apply only while a row is open.
const ROW_COMMANDS = [
  [["x"], "mark", "Mark the row", () => toggleMark(list.current)],
  [["X"], null, "Mark from the last marked row to here",
    () => markRange(lastToggledRow, list.current)],
  [["G"], "mark-group", "Mark the row's group",
    () => toggleMarks(getListedRows(groups[list.current.group_index]))],
  [["1", "2", "3", "4"], null, "Side by side, slider, flip, diff",
    ({ key }) => comparison.applySettings({ selectedView: VIEWS[key - 1] })],
  [["v", "V"], null, "Next, previous view", ({ key }) => comparison.stepView(key === "v" ? 1 : -1)],
  [[" "], "swap", "Flip once", () => comparison.flipImage({ isBlinking: false })],
  [["b"], "blink", "Keep flipping, or stop", () => comparison.toggleSetting("isBlinking")],
  [["[", "]"], null, "Move the slider",
    ({ key }) => viewer.setSplit(viewer.split + (key === "[" ? -SPLIT_STEP : SPLIT_STEP))],
  [["+", "="], "zoom-in", "Zoom in", () => viewer.stepZoom(1)],
  [["-"], "zoom-out", "Zoom out", () => viewer.stepZoom(-1)],
  [["z"], "zoom", "Actual size", () => viewer.zoomTo(() => 1)],
  [Object.keys(ARROWS), null, "Pan; with Shift, move the boxed pixel", onArrowKey],
  [["0"], "go-frame", "Full frame", () => comparison.goToFrame()],
  [["r"], "go-region", "Changed or measured region", () => comparison.goToRegion()],
  [["w"], "go-worst", "Pixel that changed most", () => comparison.goToWorstPixel()],
  [["h"], "highlight", "Highlight changed pixels", () => comparison.toggleSetting("isHighlighted")],
  [["m"], "magnify", "Magnifier",
    () => comparison.applySettings({ magnifierSetting: !comparison.isMagnified })],
  [["o"], "outlines", "Outlines of regions", () => comparison.toggleSetting("hasOutlines")],
  [["p"], "grid", "Pixel grid", () => comparison.toggleSetting("hasGrid")],
  [["e", "E"], "exposure", "Raise, lower the exposure",
    ({ key }) => comparison.stepExposure(key === "E" ? -1 : 1)],
  [["d"], "gain", "Gain of the diff", () => comparison.stepDiffGain()],
  [["a"], "channels", "Colour, alpha, or both", () => comparison.stepChannels()],
];
const ALL_COMMANDS = [...PAGE_COMMANDS, ...ROW_COMMANDS];

function onKeyDown(event) {
  const { key, target } = event;
  // AltGr, which types [ and ] on many layouts, reports itself as Ctrl and Alt.
  const hasModifier = event.metaKey || event.ctrlKey || event.altKey;
  if ((hasModifier && !event.getModifierState("AltGraph")) || getElement("keys").open) return;
  if (key === "Escape") filter.clearFilter();
  if (target === getElement("filter")) {
    if (key === "Enter") openListedRow();
    if (key === "Enter" || key === "Escape") target.blur();
    return;
  }
  if (key === " " && target.matches("button, summary")) return;
  const isScrollKey = key === " " || key in ARROWS;
  if (isScrollKey && (getElement("viewer").hidden || target.matches("pre"))) return;
  const commands = isOverviewOpen() ? PAGE_COMMANDS : ALL_COMMANDS;
  const action = commands.find(([keys]) => keys.includes(key))?.at(-1);
  if (!action) return;
  event.preventDefault();
  action(event);
}

function bindControls() {
  for (const [keys, buttonId, description, action] of ALL_COMMANDS) {
    if (buttonId) getElement(buttonId).onclick = action;
    const keyCaps = keys.map((key) => createElement("kbd", "", KEY_CAPS[key] ?? key));
    const entry = [createElement("dt", "", ...keyCaps), createElement("dd", "", description)];
    getElement("keys").querySelector("dl").append(createElement("div", "", ...entry));
  }
  for (const button of getElement("views").children) {
    button.onclick = () => comparison.applySettings({ selectedView: button.dataset.view });
  }
  getElement("mark").hidden = !rows.some((row) => row.action.command);
  getElement("show-overview").hidden = failureCount < 2;
  getElement("clear-marks").onclick = () => marks.setMarked(rows, false);
  getElement("files").ontoggle = () => showFiles(list.current);
  addEventListener("keydown", onKeyDown);
  addEventListener("keyup", ({ key }) => ["j", "k"].includes(key) && recordLocation());
  addEventListener("hashchange", followLocation);
  // A clicked button that kept the focus would receive the space bar, which flips.
  addEventListener("click", ({ detail: clickCount, target }) => {
    if (clickCount) target.closest("button, summary")?.blur();
  });
}

// `openRow` and `openOverview` set the scroll position, also when the user goes back.
history.scrollRestoration = "manual";
document.documentElement.dataset.theme = accessStorage((storage) => storage[THEME_KEY]) ?? "";
showSummary(report);
if (rows.length) {
  bindControls();
  list.selectRow(rows[0]);
  showMarks();
  followLocation();
} else {
  for (const id of ["sidebar", "theme", "show-keys", "key-hints"]) getElement(id).hidden = true;
}

// The browser tests inspect these.
module.exports = { comparison, loader, openRow, rows, viewer };

// The overview of all failures: a contact sheet of diff thumbnails for each group.

const {
  capitalize, createElement, formatCount, getElement, setPressed,
} = require("./utilities.js");
const { getChange, getSummaryText, isSuspect } = require("./rows.js");
const { hasThumbnail } = require("./loader.js");
const { canMarkInBulk } = require("./marks.js");

/** Return the groups of `report`, each as `{title, action, rows}`. */
function buildGroups(report) {
  const groups = report.groups.map(({ action }, index) => (
    { title: `Group ${index + 1}`, action, rows: [] }));
  for (const row of report.rows) groups[row.group_index]?.rows.push(row);
  return groups;
}

/** Update `button`, which marks `rows` in bulk. `formatLabel` receives how many it would mark. */
function updateBulkButton(button, rows, marks, formatLabel) {
  const count = rows.filter(canMarkInBulk).length;
  Object.assign(button, { hidden: !count, textContent: formatLabel(count) });
  setPressed(button, marks.areAllMarked(rows));
}

/** Return the kinds of change in the group `rows`, and their `change_group`, which is a phrase. */
function describeGroup(rows) {
  const kinds = [...new Set(rows.map((row) => getChange(row).kind))].filter(Boolean);
  const badges = kinds.map((kind) => createElement("span", "change-kind", kind));
  return [...badges, rows[0].metrics.change_group];
}

class Overview {
  /** Maps a row to its `{element, preview, markButton}`. */
  tiles = new Map();
  /** Maps a group, or the ungrouped failures, to its `{element, heading, markButton}`. */
  sheets = new Map();

  /** `handlers` has `onTileClick(row, event)`, `onMarkClick(row, event)`, `onGroupMark(group)`. */
  constructor(rows, groups, loader, handlers) {
    this.handlers = handlers;
    const rowsByElement = new Map();
    // Only the thumbnails in view are decoded, so the cost does not grow with the failure count.
    this.observer = new IntersectionObserver((entries) => {
      for (const { target, isIntersecting } of entries) {
        loader.setThumbnailRequested(rowsByElement.get(target), isIntersecting);
      }
    });
    const ungroupedRows = rows.filter((row) => row.failed && row.group_index === null);
    for (const group of [{ title: "Not in a group", rows: ungroupedRows }, ...groups]) {
      getElement("overview").append(this.buildSheet(group));
    }
    for (const [row, { element }] of this.tiles) {
      rowsByElement.set(element, row);
      if (hasThumbnail(row)) this.observer.observe(element);
    }
  }

  buildSheet(group) {
    const { action, rows } = group;
    const heading = createElement("h2");
    const markButton = action && createElement("button", "mark-group");
    if (markButton) markButton.onclick = () => this.handlers.onGroupMark(group);
    const demo = action && rows[0].demo && createElement("span", "demo", rows[0].demo);
    const description = createElement("p", "", demo, ...(action ? describeGroup(rows) : []));
    const element = createElement(
      "section", "sheet",
      createElement("header", "", heading, description, markButton),
      createElement("div", "tiles", ...rows.map((row) => this.buildTile(row))),
    );
    this.sheets.set(group, { element, heading, markButton });
    return element;
  }

  buildTile(row) {
    const error = Object.values(row.images).find((image) => image.error)?.error;
    const placeholder = hasThumbnail(row) ? "" : error ?? getSummaryText(row);
    const preview = createElement("span", "preview", capitalize(placeholder));
    const flag = isSuspect(row) ? "SUSPECT" : row.result !== "FAIL" && row.result;
    const badge = flag && createElement("span", "badge", flag);
    if (badge) badge.dataset.result = flag;
    const name = createElement("span", "name", row.name);
    const openButton = createElement("button", "open", preview, name, badge);
    openButton.title = `${[row.demo, row.name].filter(Boolean).join(" / ")}\n${getSummaryText(row)}`;
    openButton.onclick = (event) => this.handlers.onTileClick(row, event);
    const markButton = createElement("button", "checkbox");
    Object.assign(markButton, { hidden: !row.action.command, ariaLabel: `Mark ${row.name}` });
    markButton.onclick = (event) => this.handlers.onMarkClick(row, event);
    const element = createElement("div", "tile", openButton, markButton);
    this.tiles.set(row, { element, preview, markButton });
    return element;
  }

  showThumbnail(row, { layer, error }) {
    const { element, preview } = this.tiles.get(row);
    this.observer.unobserve(element);
    if (!layer) return preview.replaceChildren(capitalize(error));
    const { width, height, pixels } = layer;
    const canvas = Object.assign(createElement("canvas"), { width, height });
    const imageData = new ImageData(new Uint8ClampedArray(pixels.buffer), width);
    canvas.getContext("2d").putImageData(imageData, 0, 0);
    preview.replaceChildren(canvas);
  }

  showRows(listedRows, marks) {
    for (const [row, { element, markButton }] of this.tiles) {
      element.hidden = !listedRows.has(row);
      const isMarked = marks.isMarked(row);
      if (markButton.ariaPressed !== `${isMarked}`) setPressed(markButton, isMarked);
    }
    for (const [group, { element, heading, markButton }] of this.sheets) {
      const rows = group.rows.filter((row) => listedRows.has(row));
      element.hidden = !rows.length;
      const prefix = rows.length < group.rows.length ? `${rows.length} of ` : "";
      heading.textContent = `${group.title} · ${prefix}${formatCount(group.rows.length, "failure")}`;
      if (markButton) updateBulkButton(markButton, rows, marks, (count) => `Mark ${count}`);
    }
  }

  /** Scroll to `target`, which is a group or a row. */
  scrollToItem(target) {
    this.sheets.get(target)?.element.scrollIntoView();
    this.tiles.get(target)?.element.scrollIntoView({ block: "center" });
  }
}

module.exports = { Overview, buildGroups, updateBulkButton };

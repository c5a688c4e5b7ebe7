// The list of rows in the sidebar, with a heading before each group.

const { clamp, createElement, formatCount, getElement } = require("./utilities.js");
const { buildNameElements, getChange, getSummaryText, isSuspect } = require("./rows.js");

/** Scale by the square root, so that a change of a few pixels in a thousand is visible. */
function buildChangeBar(fraction) {
  const bar = createElement("span", "change-bar", createElement("i"));
  bar.firstChild.style.width = `${100 * Math.sqrt(fraction)}%`;
  return bar;
}

function buildRowButton(row, includesDemo) {
  const text = getSummaryText(row), { kind } = getChange(row);
  const prefix = isSuspect(row) ? createElement("b", "", "SUSPECT ") : kind && `${kind}: `;
  const button = createElement(
    "button", "row",
    createElement("span", "name", ...buildNameElements(row, includesDemo)),
    createElement("span", "result", row.result),
    text && createElement("span", "summary", prefix, text),
    row.changed_fraction !== null && buildChangeBar(row.changed_fraction),
  );
  button.dataset.result = row.result;
  button.tabIndex = -1;
  return button;
}

class List {
  current = null;
  buttons = new Map();
  headings = new Map();

  /** `onRowClick(row, event)` and `onGroupClick(group)` report clicks. */
  constructor(rows, groups, { onRowClick, onGroupClick }) {
    const hasMultipleDemos = rows.some((row) => row.demo !== rows[0].demo);
    for (const row of rows) {
      const group = groups[row.group_index];
      if (group && !this.headings.has(group)) {
        const text = `${group.title} · ${formatCount(group.rows.length, "failure")}`;
        const heading = createElement("button", "group-heading", text);
        Object.assign(heading, { tabIndex: -1, onclick: () => onGroupClick(group) });
        this.headings.set(group, getElement("rows").appendChild(heading));
      }
      const button = buildRowButton(row, hasMultipleDemos);
      button.onclick = (event) => onRowClick(row, event);
      this.buttons.set(row, getElement("rows").appendChild(button));
    }
  }

  showOnly(listedRows) {
    for (const [row, button] of this.buttons) button.hidden = !listedRows.has(row);
    for (const [group, heading] of this.headings) {
      heading.hidden = !group.rows.some((row) => listedRows.has(row));
    }
  }

  showMarks(marks) {
    for (const [row, button] of this.buttons) {
      button.classList.toggle("marked", marks.isMarked(row));
      button.classList.toggle("with-shot", Boolean(marks.findMarkedShot(row)));
    }
  }

  /** Make `row` current and scroll to it. If the list has the focus, the focus moves too. */
  selectRow(row) {
    const previous = this.buttons.get(this.current), button = this.buttons.get(row);
    previous?.removeAttribute("aria-current");
    previous?.setAttribute("tabindex", -1);
    this.current = row;
    button.setAttribute("aria-current", true);
    button.tabIndex = 0;
    if (getElement("rows").contains(document.activeElement)) button.focus({ preventScroll: true });
    this.scrollToCurrentRow();
    // The rows that have come into view get their real heights in the next frame.
    requestAnimationFrame(() => setTimeout(() => this.scrollToCurrentRow()));
  }

  scrollToCurrentRow() {
    const button = this.buttons.get(this.current), container = getElement("rows");
    if (button.hidden) return;
    // Unlike scrollIntoView, this does not scroll the page where the list is above the images.
    const minScroll = button.offsetTop + button.offsetHeight - container.clientHeight;
    container.scrollTop = clamp(container.scrollTop, minScroll, button.offsetTop);
  }
}

module.exports = { List };

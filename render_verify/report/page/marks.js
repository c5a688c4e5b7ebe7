// The rows that the user has marked to accept, their storage, and the commands that accept them.

const { accessStorage } = require("./utilities.js");
const { isSuspect } = require("./rows.js");

const STORAGE_PREFIX = `render-verify marks ${location.pathname} `;

const getMarkId = (row) => JSON.stringify([row.demo, row.name, row.action.accept_argument]);
const getShotKey = (row) => JSON.stringify([row.demo, row.shot]);

/** Return whether `row` may be marked with others. Suspects and expected failures may not. */
function canMarkInBulk(row) {
  return Boolean(row.action.command) && row.needs_review && !isSuspect(row);
}

/** The marks are stored under the page's path and `runTime`, and all its tabs share them. */
class Marks {
  markedRows = new Set();
  /** Maps a crop to the row of its shot. Accepting a shot accepts its crops. */
  shotsByCrop = new Map();

  constructor(rows, groups, runTime, onChange) {
    Object.assign(this, { rows, groups, onChange, storageKey: STORAGE_PREFIX + runTime });
    const shotRows = rows.filter((row) => row.kind === "shot");
    const shotsByKey = new Map(shotRows.map((row) => [getShotKey(row), row]));
    for (const row of rows) {
      if (row.kind === "crop") this.shotsByCrop.set(row, shotsByKey.get(getShotKey(row)));
    }
    // This page has replaced the pages of earlier runs, so their marks are obsolete.
    accessStorage((storage) => Object.keys(storage)
      .filter((key) => key.startsWith(STORAGE_PREFIX) && key !== this.storageKey)
      .forEach((key) => storage.removeItem(key)));
    // `pageshow` follows loading, and restoring from a cache in which no storage event arrives.
    for (const type of ["storage", "pageshow"]) addEventListener(type, () => this.loadMarks());
  }

  loadMarks() {
    const storedIds = accessStorage((storage) => JSON.parse(storage.getItem(this.storageKey)));
    if (!storedIds) return;
    const ids = new Set(storedIds);
    this.markedRows = new Set(this.rows.filter((row) => ids.has(getMarkId(row))));
    this.onChange();
  }

  setMarked(rows, isMarked) {
    for (const row of rows) {
      if (isMarked) this.markedRows.add(row);
      else this.markedRows.delete(row);
    }
    const ids = [...this.markedRows].map(getMarkId);
    accessStorage((storage) => storage.setItem(this.storageKey, JSON.stringify(ids)));
    this.onChange();
  }

  /** Return the marked shot whose command also accepts the crop `row`, if there is one. */
  findMarkedShot(row) {
    const shot = this.shotsByCrop.get(row);
    return this.markedRows.has(shot) ? shot : undefined;
  }

  isMarked(row) {
    return this.markedRows.has(row) || Boolean(this.findMarkedShot(row));
  }

  /** Return whether some of `rows` can be marked in bulk, and all of those are marked. */
  areAllMarked(rows) {
    const candidates = rows.filter(canMarkInBulk);
    return candidates.length > 0 && candidates.every((row) => this.isMarked(row));
  }

  /** The marked rows in the list's order, without the crops of marked shots. */
  get namedRows() {
    return this.rows.filter((row) => this.markedRows.has(row) && !this.findMarkedShot(row));
  }

  /** The action of each named row, or that of its group if all of the group is marked. */
  get actions() {
    const groupActions = this.groups.map(({ action, rows }) =>
      action.command && this.areAllMarked(rows) && action);
    return new Set(this.namedRows.map((row) =>
      (canMarkInBulk(row) && groupActions[row.group_index]) || row.action));
  }

  /** One command for each demo, so that each demo prompts once. */
  get commands() {
    const argumentsByCommand = new Map();
    for (const { command, accept_argument: argument } of this.actions) {
      if (!argumentsByCommand.has(command)) argumentsByCommand.set(command, []);
      const argv = argumentsByCommand.get(command);
      // After an option, such as `--confirm NAME`, a bare name would not belong to `--accept`.
      const previous = argv.at(-1) ?? "";
      if (previous.includes("--") && !previous.endsWith(" --accept")) argv.push("--accept");
      argv.push(argument);
    }
    return [...argumentsByCommand].map(([command, argv]) => [command, ...argv].join(" "));
  }
}

module.exports = { Marks, canMarkInBulk };

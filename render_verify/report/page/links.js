// Converts between rows and the fragment of the page's URL.

// No row has this anchor, because `getAnchor` escapes "?".
const OVERVIEW_ANCHOR = "?overview";

/** Return the fragment for a row. A slash in `demo` is escaped, so that anchors are unique. */
function getAnchor({ demo, name }) {
  const readableName = encodeURIComponent(name).replace(/%(2F|3A|40)/g, decodeURIComponent);
  return demo ? `${encodeURIComponent(demo)}/${readableName}` : readableName;
}

function decodeAnchor(anchor) {
  try {
    return decodeURIComponent(anchor);
  } catch {
    return anchor;
  }
}

/** Return the row for `anchor`, which may be unescaped, and may omit the demo of a unique name. */
function findLinkedRow(rows, anchor) {
  const spellings = [anchor, decodeAnchor(anchor)];
  const rowsWithName = rows.filter((row) => spellings.includes(row.name));
  return (
    rows.find((row) => getAnchor(row) === anchor) ??
    rows.find((row) => spellings.includes(`${row.demo}/${row.name}`)) ??
    (rowsWithName.length === 1 ? rowsWithName[0] : undefined)
  );
}

module.exports = { OVERVIEW_ANCHOR, decodeAnchor, findLinkedRow, getAnchor };

// Helpers for the DOM, browser storage, numbers and text. Nothing here is specific to a report.

const getElement = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Strings in `children` become text nodes, so no text from a run is ever parsed as HTML. */
function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

/** Replace the children of `element`, and hide it if all of `children` are falsy. */
function setChildren(element, children) {
  element.replaceChildren(...children.filter(Boolean));
  element.hidden = !element.hasChildNodes();
}

function setPressed(button, isPressed) {
  button.setAttribute("aria-pressed", isPressed);
}

/** Return the item `offset` after `current`. If `current` is absent, count from the nearer end. */
function getNextCyclic(items, current, offset) {
  const index = items.indexOf(current);
  return items.at(((index < 0 && offset < 0 ? 0 : index) + offset) % items.length);
}

/** Return what `access` returns for local storage, or null if the browser denies it. */
function accessStorage(access) {
  try {
    return access(localStorage);
  } catch {
    return null;
  }
}

/** Write `text` to the clipboard, and return whether that succeeded. */
async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that a CI server serves over plain HTTP has no clipboard API.
    const textarea = document.body.appendChild(createElement("textarea", "offscreen", text));
    textarea.select();
    const isCopied = document.execCommand("copy");
    textarea.remove();
    return isCopied;
  }
}

module.exports = {
  accessStorage, capitalize, clamp, copyText, createElement, formatCount, getElement,
  getNextCyclic, setChildren, setPressed,
};

// Draws layers, outlines and the pixel grid on a canvas.

const { OPAQUE } = require("./png.js");
const { toDevicePixels } = require("./camera.js");

const MIN_GRID_CSS_PX = 12;
const MIN_OUTLINE_CSS_PX = 9;
// When zoomed out, a changed pixel is drawn up to this many device pixels wide.
const MERGED_PX = 2;
const HIGHLIGHT = OPAQUE | 0xe040ff;
const GREY_MULTIPLIER = 0x010101;

/** Each mode converts a row of a layer for display, in place. `background` is the capture's row. */
const DISPLAY_MODES = {
  RGBA: () => {},
  RGB: (row) => {
    for (let x = 0; x < row.length; x++) row[x] |= OPAQUE;
  },
  Alpha: (row) => {
    for (let x = 0; x < row.length; x++) row[x] = OPAQUE | ((row[x] >>> 24) * GREY_MULTIPLIER);
  },
  diff: (row) => DISPLAY_MODES.RGB(row),
  mask: (row) => {
    for (let x = 0; x < row.length; x++) row[x] = row[x] & ~OPAQUE ? OPAQUE : 0;
  },
  highlight: (row, background) => {
    for (let x = 0; x < row.length; x++) {
      const pixel = background[x];
      const grey = ((pixel & 255) + 2 * ((pixel >> 8) & 255) + ((pixel >> 16) & 255)) >> 4;
      row[x] = row[x] & ~OPAQUE ? HIGHLIGHT : OPAQUE | (grey * GREY_MULTIPLIER);
    }
  },
};
// These are never smoothed, so that one changed pixel covers at least one device pixel.
const UNSMOOTHED_MODES = ["diff", "mask", "highlight"];

const stagingCanvas = document.createElement("canvas");

/**
 * Draw `layer` in one of `DISPLAY_MODES`, with its colours multiplied by `gain`. This reads only
 * the visible part, at about its size on screen, so a larger image costs no more.
 */
function drawLayerView(context, camera, { layer, mode, background, gain = 1, hasGrid }) {
  let { scale } = camera;
  const minScale = UNSMOOTHED_MODES.includes(mode) ? 1 : 1 / 2;
  for (; scale < minScale && layer.half; scale *= 2) {
    [layer, background] = [layer.half, background?.half];
  }
  const [left, top] = camera.origin;
  const [x, columnCount] = getVisibleSpan(left, scale, layer.width, context.canvas.width);
  const [y, rowCount] = getVisibleSpan(top, scale, layer.height, context.canvas.height);
  if (columnCount <= 0 || rowCount <= 0) return;

  const imageData = new ImageData(columnCount, rowCount);
  const pixels = new Int32Array(imageData.data.buffer);
  for (let i = 0; i < rowCount; i++) {
    const start = (y + i) * layer.width + x;
    const row = pixels.subarray(i * columnCount, (i + 1) * columnCount);
    row.set(layer.pixels.subarray(start, start + columnCount));
    DISPLAY_MODES[mode](row, background?.pixels.subarray(start));
  }
  if (gain !== 1) multiplyColours(imageData.data, gain);
  resetCanvas(stagingCanvas, [columnCount, rowCount]).putImageData(imageData, 0, 0);
  const destination = [left + x * scale, top + y * scale, columnCount * scale, rowCount * scale];
  context.imageSmoothingEnabled = scale < 1;
  context.drawImage(stagingCanvas, ...destination);
  if (hasGrid && scale >= MIN_GRID_CSS_PX * devicePixelRatio) drawGrid(context, destination, scale);
}

function multiplyColours(clampedBytes, gain) {
  for (let i = 0; i < clampedBytes.length; i += 4) {
    clampedBytes[i] *= gain;
    clampedBytes[i + 1] *= gain;
    clampedBytes[i + 2] *= gain;
  }
}

/** Return the first visible image pixel along one axis, and the number of visible pixels. */
function getVisibleSpan(origin, scale, imageLength, paneLength) {
  const first = Math.max(0, Math.floor(-origin / scale));
  return [first, Math.min(imageLength, Math.ceil((paneLength - origin) / scale)) - first];
}

/** Grow a rectangle so that its outline does not touch a single pixel, or merged pixels, in it. */
function padRectangle([x, y, width, height], scale) {
  const minPadding = scale < 1 ? 2 * MERGED_PX : 0;
  const [paddingX, paddingY] = [width, height].map((length) =>
    Math.max(minPadding, toDevicePixels(MIN_OUTLINE_CSS_PX) - length));
  return [x - paddingX / 2, y - paddingY / 2, width + paddingX, height + paddingY];
}

/** Return the size of the parent of `canvas` in device pixels, or null while it is hidden. */
function getCanvasSize(canvas) {
  const box = canvas?.parentElement.getBoundingClientRect();
  if (!box?.width || !box.height) return null;
  return [box.width, box.height].map((length) => Math.ceil(length * devicePixelRatio));
}

/** Resize and clear `canvas`, and return its context. */
function resetCanvas(canvas, [width, height]) {
  // The CSS size must match, or the browser resamples the canvas.
  Object.assign(canvas, { width, height });
  canvas.style.width = `${width / devicePixelRatio}px`;
  canvas.style.height = `${height / devicePixelRatio}px`;
  return canvas.getContext("2d");
}

function drawGrid(context, [left, top, width, height], pitch) {
  context.fillStyle = "#80808038";
  for (let x = left; x < left + width; x += pitch) context.fillRect(x, top, 1, height);
  for (let y = top; y < top + height; y += pitch) context.fillRect(left, y, width, 1);
}

/** Draw just outside `rectangle`, so that the outline covers none of its pixels. */
function drawOutline(context, rectangle, colour) {
  const [x, y, width, height] = rectangle.map(Math.round);
  const lineWidth = (context.lineWidth = Math.max(1, toDevicePixels(1)));
  for (const [style, gap] of [[colour, lineWidth / 2], ["#0009", lineWidth * 1.5]]) {
    context.strokeStyle = style;
    context.strokeRect(x - gap, y - gap, width + 2 * gap, height + 2 * gap);
  }
}

function drawHatching(context, colour) {
  const { width, height } = context.canvas;
  context.beginPath();
  for (let x = 0; x < width + height; x += toDevicePixels(10)) {
    context.moveTo(x, 0);
    context.lineTo(x - height, height);
  }
  Object.assign(context, { strokeStyle: colour, lineWidth: devicePixelRatio, globalAlpha: 0.5 });
  context.stroke();
}

function drawClipped(context, rectangle, draw) {
  context.save();
  context.beginPath();
  context.rect(...rectangle);
  context.clip();
  draw();
  context.restore();
}

module.exports = {
  drawClipped, drawHatching, drawLayerView, drawOutline, getCanvasSize, padRectangle, resetCanvas,
};

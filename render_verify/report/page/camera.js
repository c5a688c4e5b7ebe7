// The mapping between image pixels and the device pixels of a pane.

const { clamp } = require("./utilities.js");

const MAX_SCALE = 256;
const CLOSE_UP_CSS_PX = 24;
// `zoomOnPixel` keeps the pixel within this fraction of the pane's size from its center.
const MAX_ANCHOR_OFFSET = 0.35;

const toDevicePixels = (cssPixels) => Math.round(cssPixels * devicePixelRatio);

/** Is centered on the image point (x, y). `scale` is in device pixels for each image pixel. */
class Camera {
  x = 0;
  y = 0;
  // Accumulates the fractional steps of a pinch or a wheel until they reach the next integer.
  exactScale = 1;

  constructor(imageSize = [1, 1], paneSize = [1, 1]) {
    Object.assign(this, { imageSize, paneSize });
  }

  /** Is an integer above 1, so that all image pixels have the same size on screen. */
  get scale() {
    return this.exactScale < 1 ? this.exactScale : Math.round(this.exactScale);
  }

  /** The position of the image's top left corner in a pane, in integer device pixels. */
  get origin() {
    const [width, height] = this.paneSize;
    return [width / 2 - this.x * this.scale, height / 2 - this.y * this.scale].map(Math.round);
  }

  toImage([paneX, paneY]) {
    const [left, top] = this.origin;
    return [(paneX - left) / this.scale, (paneY - top) / this.scale];
  }

  toPane([x, y, width, height]) {
    const [left, top] = this.origin;
    return [left + x * this.scale, top + y * this.scale, width * this.scale, height * this.scale];
  }

  /** Return the offset of an image pixel's center from the pane's center, in device pixels. */
  getCenterOffset([x, y]) {
    return [(x + 0.5 - this.x) * this.scale, (y + 0.5 - this.y) * this.scale];
  }

  isVisible(pixel) {
    const offsets = this.getCenterOffset(pixel);
    return offsets.every((offset, axis) => Math.abs(offset) <= this.paneSize[axis] / 2);
  }

  getFitScale([width, height] = this.imageSize) {
    const scale = Math.min(this.paneSize[0] / width, this.paneSize[1] / height);
    return scale < 1 ? scale : Math.floor(scale);
  }

  fitRectangle([x, y, width, height], margin) {
    const scale = this.getFitScale([width * (1 + margin), height * (1 + margin)]);
    this.exactScale = clamp(scale, this.getFitScale(), toDevicePixels(CLOSE_UP_CSS_PX));
    // Move off center where that fills the pane with the image instead of the background.
    const [centerX, centerY] = [x + width / 2, y + height / 2].map((center, axis) => {
      const halfSpan = Math.min(this.paneSize[axis] / this.scale, this.imageSize[axis]) / 2;
      return clamp(center, halfSpan, this.imageSize[axis] - halfSpan);
    });
    this.moveTo(centerX, centerY);
  }

  magnifyPixel([x, y], cssPixels = CLOSE_UP_CSS_PX) {
    this.exactScale = toDevicePixels(cssPixels);
    this.moveTo(x + 0.5, y + 0.5);
  }

  moveTo(x, y) {
    this.x = clamp(x, 0, this.imageSize[0]);
    this.y = clamp(y, 0, this.imageSize[1]);
  }

  panBy(paneX, paneY) {
    this.moveTo(this.x + paneX / this.scale, this.y + paneY / this.scale);
  }

  /** Zoom to `scale` so that the pane point `anchor` shows the same image point afterwards. */
  zoomTo(scale, anchor = this.paneSize.map((length) => length / 2)) {
    const [offsetX, offsetY] = anchor.map((value, axis) => value - this.paneSize[axis] / 2);
    const previousScale = this.scale;
    this.exactScale = clamp(scale, Math.min(1, this.getFitScale()) / 2, MAX_SCALE);
    const growth = this.scale / previousScale - 1;
    this.panBy(offsetX * growth, offsetY * growth);
  }

  /** Zoom to `scale` so that `pixel` keeps its position, or moves in from the pane's edge. */
  zoomOnPixel(pixel, scale) {
    const anchorOffset = this.getCenterOffset(pixel).map((offset, axis) => {
      const maxOffset = MAX_ANCHOR_OFFSET * this.paneSize[axis];
      return clamp(offset, -maxOffset, maxOffset);
    });
    this.zoomTo(scale);
    this.panBy(...this.getCenterOffset(pixel).map((offset, axis) => offset - anchorOffset[axis]));
  }
}

module.exports = { Camera, MAX_SCALE, toDevicePixels };

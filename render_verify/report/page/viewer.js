// Panes that show layers through one shared camera, and the gestures that move it.

const { clamp } = require("./utilities.js");
const { Camera, MAX_SCALE, toDevicePixels } = require("./camera.js");
const {
  drawClipped, drawHatching, drawLayerView, drawOutline, getCanvasSize, padRectangle, resetCanvas,
} = require("./drawing.js");

const SCALE_STEPS = [
  1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3,
  1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, MAX_SCALE,
];
const MAGNIFIER_CSS_PX = 8;
// A row that opens at less than this multiple of the full frame's scale does not count as zoomed.
const MIN_ZOOMED_RATIO = 3;
const TAP_CSS_PX = 4;
const DIVIDER_HIT_CSS_PX = 12;
const WHEEL_PX_PER_DOUBLING = 240;
const WHEEL_PX_PER_LINE = 32;
const OUTLINE_COLOURS = {
  patch: "#ff6b4a", changed: "#ffb224", roi: "#3dd6f5", ignored: "#b4b9c4",
};

const overlayCanvas = document.createElement("canvas");
const getDistance = (start, end) => Math.hypot(end[0] - start[0], end[1] - start[1]);

/**
 * A pane is `{canvas, magnifier, layerViews}`; `drawLayerView` defines a layer view. A second layer
 * view is drawn to the right of the divider, which is at the fraction `split` of the pane's width.
 * An outline is `{kind, rectangle}`, and never covers a pixel that is non-zero in `diff`.
 */
class Viewer {
  camera = new Camera();
  panes = [];
  outlines = [];
  diff = null;
  split = 0.5;
  selectedPixel = null;
  hoveredPixel = null;
  // The [rectangle, margin] to keep in view when the panes resize, until the user moves the camera.
  target = null;
  pointers = new Map();
  pendingFrame = 0;

  constructor(stage, minimap, onDrawn) {
    Object.assign(this, { stage, minimap, onDrawn });
    new ResizeObserver(() => this.drawAll()).observe(stage);
  }

  /** The pixel that is boxed, read out and magnified. It is never off screen. */
  get probe() {
    return [this.hoveredPixel, this.selectedPixel].find((p) => p && this.camera.isVisible(p));
  }

  /** While this is false, one finger scrolls the page instead of panning the images. */
  get isZoomed() {
    const { camera, target } = this;
    return camera.scale > camera.getFitScale() * (target ? MIN_ZOOMED_RATIO : 1);
  }

  get hasDivider() {
    return this.panes[0]?.layerViews.length > 1;
  }

  showPanes(panes) {
    this.panes = panes;
    this.pointers.clear();
    for (const { canvas } of panes) this.addPointerListeners(canvas);
    this.drawAll();
  }

  selectPixel(pixel) {
    this.selectedPixel = pixel;
    this.hoveredPixel = null;
    this.scheduleDraw();
  }

  setSplit(split) {
    this.split = clamp(split, 0, 1);
    this.stage.style.setProperty("--split", this.split);
    this.scheduleDraw();
  }

  showRectangle(rectangle, margin = 0) {
    this.target = [rectangle, margin];
    this.scheduleDraw();
  }

  moveCamera(applyMove) {
    if (this.target) this.camera.fitRectangle(...this.target);
    this.target = null;
    applyMove(this.camera);
    this.scheduleDraw();
  }

  /** Zoom to `getScale(current scale)`, on the probe if there is one. */
  zoomTo(getScale) {
    this.moveCamera((camera) => {
      const scale = getScale(camera.scale);
      if (this.probe) camera.zoomOnPixel(this.probe, scale);
      else camera.zoomTo(scale);
    });
  }

  stepZoom(direction) {
    const steps = direction > 0 ? SCALE_STEPS : [...SCALE_STEPS].reverse();
    this.zoomTo((scale) => steps.find((step) => direction * (step - scale) > 0) ?? scale);
  }

  zoomBy(factor, anchor) {
    this.moveCamera((camera) => camera.zoomTo(camera.exactScale * factor, anchor));
  }

  /** Pan by `offset`, in image pixels, and select the pixel in the center. */
  panByPixels(offset) {
    this.moveCamera((camera) => {
      this.selectPixel(this.offsetPixel([camera.x, camera.y], offset));
      camera.moveTo(...this.selectedPixel.map((coordinate) => coordinate + 0.5));
    });
  }

  /** Select the pixel at `offset` from the probe, and pan only if that pixel is off screen. */
  moveProbe(offset) {
    this.moveCamera((camera) => {
      this.selectPixel(this.offsetPixel(this.probe ?? [camera.x, camera.y], offset));
      if (!this.probe) camera.moveTo(...this.selectedPixel.map((coordinate) => coordinate + 0.5));
    });
  }

  offsetPixel(point, offset) {
    return this.camera.imageSize.map((length, axis) =>
      clamp(Math.floor(point[axis] + offset[axis]), 0, length - 1));
  }

  addPointerListeners(canvas) {
    let pressPoint = null, isDraggingDivider = false;
    const getPanePoint = (event) => {
      const { left, top } = canvas.getBoundingClientRect();
      return [(event.clientX - left) * devicePixelRatio, (event.clientY - top) * devicePixelRatio];
    };
    const getImagePixel = (event) => {
      const { imageSize } = this.camera;
      const pixel = this.camera.toImage(getPanePoint(event)).map(Math.floor);
      return pixel.every((value, axis) => value >= 0 && value < imageSize[axis]) ? pixel : null;
    };
    const isNearDivider = ([x]) =>
      this.hasDivider &&
      Math.abs(x - this.split * canvas.width) <= toDevicePixels(DIVIDER_HIT_CSS_PX);
    const setHoveredPixel = (pixel) => {
      this.hoveredPixel = pixel;
      this.scheduleDraw();
    };
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      pressPoint = this.pointers.size ? null : getPanePoint(event);
      isDraggingDivider = Boolean(pressPoint) && isNearDivider(pressPoint);
      this.pointers.set(event.pointerId, getPanePoint(event));
    };
    canvas.onpointermove = (event) => {
      const point = getPanePoint(event);
      if (!this.pointers.has(event.pointerId)) {
        canvas.classList.toggle("near-divider", isNearDivider(point));
        return setHoveredPixel(getImagePixel(event));
      }
      if (pressPoint && getDistance(pressPoint, point) <= toDevicePixels(TAP_CSS_PX)) return;
      pressPoint = null;
      const isScroll = event.pointerType === "touch" && this.pointers.size === 1 && !this.isZoomed;
      if (isDraggingDivider) this.setSplit(point[0] / canvas.width);
      else if (!isScroll) this.dragPointer(event.pointerId, point);
      this.pointers.set(event.pointerId, point);
    };
    canvas.onpointerup = (event) => {
      const isTap = this.pointers.delete(event.pointerId) && pressPoint;
      if (isTap) this.selectPixel(getImagePixel(event) ?? this.selectedPixel);
    };
    canvas.onpointercancel = (event) => this.pointers.delete(event.pointerId);
    canvas.onpointerleave = () => setHoveredPixel(null);
    canvas.ondblclick = (event) => this.zoomBy(event.shiftKey ? 1 / 2 : 2, getPanePoint(event));
    const onWheel = (event) => {
      event.preventDefault();
      const distance = event.deltaY * (event.deltaMode ? WHEEL_PX_PER_LINE : 1);
      // A touchpad's pinch arrives as small wheel steps with Ctrl held.
      const doublings = (-distance * (event.ctrlKey ? 4 : 1)) / WHEEL_PX_PER_DOUBLING;
      this.zoomBy(2 ** clamp(doublings, -1, 1), getPanePoint(event));
      setHoveredPixel(getImagePixel(event));
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
  }

  /** One pointer pans. Two pointers pinch, and each moves their midpoint by half its distance. */
  dragPointer(pointerId, end) {
    const start = this.pointers.get(pointerId);
    const other = [...this.pointers].find(([id]) => id !== pointerId)?.[1];
    const offset = start.map((value, axis) => (value - end[axis]) / (other ? 2 : 1));
    this.moveCamera((camera) => camera.panBy(...offset));
    if (!other) return;
    const growth = Math.max(1, getDistance(end, other)) / Math.max(1, getDistance(start, other));
    this.zoomBy(growth, [(end[0] + other[0]) / 2, (end[1] + other[1]) / 2]);
  }

  scheduleDraw() {
    this.pendingFrame ||= requestAnimationFrame(() => this.drawAll());
  }

  drawAll() {
    cancelAnimationFrame(this.pendingFrame);
    this.pendingFrame = 0;
    const { camera, panes: [pane] } = this;
    const paneSize = getCanvasSize(pane?.canvas), magnifierSize = getCanvasSize(pane?.magnifier);
    if (paneSize) {
      camera.paneSize = paneSize;
      if (this.target) camera.fitRectangle(...this.target);
      this.drawPanes("canvas", camera, Boolean(magnifierSize));
    }
    if (magnifierSize) {
      const magnifierCamera = new Camera(camera.imageSize, magnifierSize);
      const pixel = this.probe ?? [camera.x, camera.y].map(Math.floor);
      magnifierCamera.magnifyPixel(pixel, MAGNIFIER_CSS_PX);
      this.drawPanes("magnifier", magnifierCamera, true);
    }
    this.drawMinimap();
    this.stage.classList.toggle("zoomed", this.isZoomed);
    this.onDrawn();
  }

  drawPanes(canvasName, camera, isMagnified) {
    const [width, height] = camera.paneSize;
    const dividerX = Math.round(width * this.split);
    this.drawOverlay(camera, dividerX, isMagnified);
    for (const { [canvasName]: canvas, layerViews: [first, second] } of this.panes) {
      const context = resetCanvas(canvas, camera.paneSize);
      drawLayerView(context, camera, first);
      if (second) {
        drawClipped(context, [dividerX, 0, width, height], () => {
          context.clearRect(0, 0, width, height);
          drawLayerView(context, camera, second);
        });
      }
      context.drawImage(overlayCanvas, 0, 0);
    }
  }

  /** Draw the outlines, the divider and the probe's box on `overlayCanvas`. */
  drawOverlay(camera, dividerX, isMagnified) {
    const context = resetCanvas(overlayCanvas, camera.paneSize);
    const getPixelBox = (pixel) => padRectangle(camera.toPane([...pixel, 1, 1]), camera.scale);
    for (const { kind, rectangle } of this.outlines) {
      const box = camera.toPane(rectangle), colour = OUTLINE_COLOURS[kind];
      if (kind === "ignored") drawClipped(context, box, () => drawHatching(context, colour));
      drawOutline(context, padRectangle(box, camera.scale), colour);
    }
    const drawProbeBox = () => this.probe && drawOutline(context, getPixelBox(this.probe), "#fff");
    // The box needs no mask where it hides nothing: pixels are wider than it, or are magnified.
    const isBoxMasked = !isMagnified && camera.scale < toDevicePixels(MAGNIFIER_CSS_PX);
    if (isBoxMasked) drawProbeBox();
    if (this.diff) {
      context.globalCompositeOperation = "destination-out";
      drawLayerView(context, camera, { layer: this.diff, mode: "mask" });
      context.globalCompositeOperation = "source-over";
    }
    // A frame-wide change would mask all of the divider, so it has a gap only at the selection.
    if (this.hasDivider) {
      drawOutline(context, [dividerX, 0, 0, camera.paneSize[1]], "#fff");
      if (this.selectedPixel) context.clearRect(...getPixelBox(this.selectedPixel));
    }
    if (!isBoxMasked) drawProbeBox();
  }

  /** Draw the full frame, with an outline around the part that the panes show. */
  drawMinimap() {
    const { imageSize, paneSize } = this.camera;
    const minimapCamera = new Camera(imageSize, getCanvasSize(this.minimap) ?? [1, 1]);
    const context = resetCanvas(this.minimap, minimapCamera.paneSize);
    if (!this.panes.length) return;
    minimapCamera.fitRectangle([0, 0, ...imageSize], 0);
    drawLayerView(context, minimapCamera, this.panes[0].layerViews[0]);
    const [[x, y], [right, bottom]] = [[0, 0], paneSize].map((corner) =>
      this.camera.toImage(corner).map((value, axis) => clamp(value, 0, imageSize[axis])));
    drawOutline(context, minimapCamera.toPane([x, y, right - x, bottom - y]), "#fff");
  }
}

module.exports = { Viewer };

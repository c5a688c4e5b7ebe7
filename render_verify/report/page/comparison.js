// The images of the open row: which views are available, and what each pane shows.

const { DIFF_FILE_GAIN, PAIR_ROLES } = require("./layers.js");
const {
  capitalize, createElement, getElement, getNextCyclic, setChildren, setPressed,
} = require("./utilities.js");
const { getInitialRegion, getRegions, getRoleLabel, isReferenceChange } = require("./rows.js");
const { Viewer } = require("./viewer.js");

const VIEWS = ["side", "slider", "flip", "diff"];
const CHANNELS = ["RGB", "Alpha", "RGBA"];
const EXPOSURES = [1, 2, 4, 8, 16];
const DIFF_GAINS = [DIFF_FILE_GAIN, 16, 64];
// A row opens with the lowest gain that makes the mean delta in its region at least this bright.
const MIN_VISIBLE_LEVEL = 48;
const BLINK_MS = 600;
const REGION_MARGIN = 0.15;
// A smaller region opens at a scale that needs no magnifier.
const MIN_MAGNIFIED_REGION_PX = 80;

/** The view, the exposure and the toggles persist from row to row. */
class Comparison {
  row = null;
  isLoading = false;
  images = {};
  regions = [];
  changes = null;
  selectedView = "side";
  flipRole = "actual";
  isBlinking = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  isHighlighted = false;
  hasOutlines = true;
  hasGrid = true;
  exposure = EXPOSURES[0];
  diffGain = DIFF_GAINS[0];
  magnifierSetting = null;
  selectedChannels = CHANNELS[0];
  channels = CHANNELS[0];
  viewer = new Viewer(getElement("stage"), getElement("minimap"), () => this.showReadout());

  /** Show `row`. Without `decoded`, the panes are empty: they never keep another row's pixels. */
  openRow(row, decoded) {
    const images = { ...decoded?.images }, changes = decoded?.changes;
    if (decoded && (row.cause === "missing" || isReferenceChange(row))) {
      for (const role of PAIR_ROLES) images[role] ??= { error: describeMissingImage(row, role) };
    }
    Object.assign(this, { row, images, changes, isLoading: !decoded, regions: getRegions(row) });
    this.initialRegion = getInitialRegion(row);
    this.channels = changes?.isMostlyAlpha ? "Alpha" : this.selectedChannels;
    const meanDelta = changes?.region.meanDelta || Infinity;
    this.diffGain = DIFF_GAINS.find((gain) => gain * meanDelta >= MIN_VISIBLE_LEVEL);
    const getMaximum = (dimension) => Math.max(1, ...this.layers.map((layer) => layer[dimension]));
    this.viewer.camera.imageSize = [getMaximum("width"), getMaximum("height")];
    this.viewer.diff = images.diff?.layer;
    this.goToRegion();
    this.renderPanes();
  }

  get layers() {
    return Object.values(this.images).flatMap(({ layer }) => layer ?? []);
  }

  get hasAlpha() {
    return this.layers.some((layer) => layer.hasAlpha);
  }

  get views() {
    const hasPair = PAIR_ROLES.every((role) => this.images[role]?.layer);
    const availability = { side: true, slider: hasPair, flip: hasPair, diff: this.images.diff };
    return VIEWS.filter((view) => availability[view]);
  }

  get view() {
    return this.views.includes(this.selectedView) ? this.selectedView : "side";
  }

  get canHighlight() {
    return Boolean(this.changes && this.images.diff.layer);
  }

  get isMagnified() {
    const [, , ...size] = this.initialRegion ?? [0, 0, Infinity];
    const isRegionLarge = Math.max(...size) >= MIN_MAGNIFIED_REGION_PX;
    const isEnabled = this.magnifierSetting ?? isRegionLarge;
    return Boolean(this.changes) && this.view === "side" && isEnabled;
  }

  applySettings(settings) {
    Object.assign(this, settings);
    this.renderPanes();
  }

  toggleSetting(name) {
    this.applySettings({ [name]: !this[name] });
  }

  stepView(direction) {
    this.applySettings({ selectedView: getNextCyclic(this.views, this.view, direction) });
  }

  stepChannels() {
    const channels = getNextCyclic(CHANNELS, this.channels, 1);
    this.applySettings({ channels, selectedChannels: channels });
  }

  stepExposure(direction) {
    this.applySettings({ exposure: getNextCyclic(EXPOSURES, this.exposure, direction) });
  }

  stepDiffGain() {
    this.applySettings({ diffGain: getNextCyclic(DIFF_GAINS, this.diffGain, 1) });
  }

  flipImage(settings) {
    const flipRole = getNextCyclic(PAIR_ROLES, this.flipRole, 1);
    this.applySettings({ selectedView: "flip", flipRole, ...settings });
  }

  goToFrame() {
    this.viewer.showRectangle([0, 0, ...this.viewer.camera.imageSize]);
  }

  goToRegion() {
    this.viewer.selectPixel(this.changes?.region.worstPixel);
    if (this.initialRegion) this.viewer.showRectangle(this.initialRegion, REGION_MARGIN);
    else this.goToFrame();
  }

  goToWorstPixel() {
    const pixel = this.changes?.frame.worstPixel;
    if (!pixel) return;
    this.viewer.selectPixel(pixel);
    this.viewer.moveCamera((camera) => camera.magnifyPixel(pixel));
  }

  renderPanes() {
    const { view, viewer } = this, stage = getElement("stage");
    viewer.outlines = this.hasOutlines ? this.regions : [];
    stage.setAttribute("aria-busy", this.isLoading);
    if (!this.isLoading) this.showToolbar();

    const rolesByPane = {
      side: [...PAIR_ROLES, "diff"].filter((role) => this.images[role]).map((role) => [role]),
      slider: [PAIR_ROLES],
      flip: [[this.flipRole]],
      diff: [["diff"]],
    }[view];
    const panes = rolesByPane.map((roles) => this.buildPane(roles));
    // A flip reuses its canvas, so that it does not interrupt a drag.
    const reusedPane = view === "flip" && stage.dataset.view === view && viewer.panes[0];
    if (reusedPane) {
      stage.querySelector("figcaption").replaceWith(panes[0].figure.firstChild);
      reusedPane.layerViews = panes[0].layerViews;
      viewer.drawAll();
    } else {
      stage.dataset.view = view;
      stage.replaceChildren(...panes.map(({ figure }) => figure));
      viewer.showPanes(panes.filter(({ canvas }) => canvas));
    }
    clearTimeout(this.blinkTimer);
    if (view === "flip" && this.isBlinking) {
      this.blinkTimer = setTimeout(() => this.flipImage(), BLINK_MS);
    }
  }

  showToolbar() {
    for (const button of getElement("views").children) {
      setPressed(button, button.dataset.view === this.view);
      button.hidden = !this.views.includes(button.dataset.view);
    }
    const showsDiff = ["side", "diff"].includes(this.view) && this.images.diff?.layer;
    const visibility = {
      toolbar: this.layers.length,
      readout: this.layers.length,
      views: this.views.length > 1,
      "flip-controls": this.view === "flip",
      highlight: this.canHighlight && showsDiff,
      magnify: this.changes && this.view === "side",
      outlines: this.regions.length,
      channels: this.hasAlpha,
      exposure: this.view !== "diff",
      gain: showsDiff,
      "go-region": this.initialRegion,
      "go-worst": this.changes?.frame.worstPixel,
    };
    for (const [id, isVisible] of Object.entries(visibility)) getElement(id).hidden = !isVisible;
    const pressedStates = {
      blink: this.isBlinking,
      highlight: this.isHighlighted,
      magnify: this.isMagnified,
      outlines: this.hasOutlines,
      grid: this.hasGrid,
      exposure: this.exposure > 1,
    };
    for (const id in pressedStates) setPressed(getElement(id), pressedStates[id]);
    getElement("channels").textContent = this.channels;
  }

  getLayerView(role) {
    const { layer } = this.images[role], { hasGrid } = this;
    if (role !== "diff") {
      const mode = this.hasAlpha ? this.channels : CHANNELS[0];
      return { layer, hasGrid, mode, gain: this.exposure };
    }
    if (this.isHighlighted && this.canHighlight) {
      return { layer, hasGrid, mode: "highlight", background: this.images.actual.layer };
    }
    return { layer, hasGrid, mode: "diff", gain: this.diffGain / layer?.gain };
  }

  buildPane(roles) {
    const layerViews = roles.map((role) => this.getLayerView(role));
    const labels = roles.map((role, i) => this.buildLabel(role, layerViews[i]));
    const { layer, error } = this.images[roles[0]];
    const canvas = layer && createElement("canvas");
    const figure = createElement(
      "figure", "",
      createElement("figcaption", "", ...labels),
      createElement("div", "surface", canvas ?? createElement("p", "error", capitalize(error))),
      roles.length > 1 && this.buildSliderTrack(),
    );
    const magnifier = this.isMagnified ? createElement("canvas") : null;
    if (magnifier) figure.append(createElement("div", "surface magnifier", magnifier));
    return { figure, canvas, magnifier, layerViews };
  }

  buildLabel(role, { layer, mode }) {
    const notes = {
      diff: `${this.diffGain} × delta`, highlight: "changed pixels", Alpha: "alpha as grey",
    };
    const isExposed = layer && role !== "diff" && this.exposure > 1;
    return createElement(
      "span", role,
      createElement("b", "", getRoleLabel(this.row, role)),
      isExposed && createElement("small", "", `${this.exposure} × exposure`),
      layer && createElement("small", "", notes[mode] ?? `${layer.width}×${layer.height}`),
      layer && this.row.cause === "flat" && isFlat(layer) && createElement("em", "", "one colour"),
    );
  }

  /** Build the track below the image, so that the knob covers no pixels. */
  buildSliderTrack() {
    const track = createElement("div", "track", createElement("div", "knob"));
    track.title = "Drag, or press [ and ]";
    const followPointer = (event) => {
      const { left, width } = track.getBoundingClientRect();
      if (track.hasPointerCapture(event.pointerId)) {
        this.viewer.setSplit((event.clientX - left) / width);
      }
    };
    track.onpointerdown = (event) => {
      track.setPointerCapture(event.pointerId);
      if (event.target === track) followPointer(event);
    };
    track.onpointermove = followPointer;
    return track;
  }

  showReadout() {
    const { camera: { scale }, probe } = this.viewer;
    const zoom = scale < 1 ? `${Math.round(scale * 100)}%` : `${scale}×`;
    getElement("zoom").textContent = this.isLoading ? "–" : zoom;
    const roles = PAIR_ROLES.filter((role) => this.isLoading || this.images[role]?.layer);
    const values = roles.map((role) =>
      probe && getPixelValue(this.images[role]?.layer, probe)?.slice(0, this.hasAlpha ? 4 : 3));
    const [before, after] = values;
    const delta = before && after && after.map((sample, c) => sample - before[c]);
    setChildren(getElement("readings"), [
      buildReading("position", "Pixel", values.some(Boolean) ? probe.join(", ") : null),
      ...roles.map((role, i) =>
        buildReading(role, getRoleLabel(this.row, role), values[i]?.join(" "), values[i])),
      roles.length > 1 && buildReading("delta", "Delta", delta?.map(formatSigned).join(" ")),
    ]);
  }
}

function describeMissingImage(row, role) {
  const label = getRoleLabel(row, role).toLowerCase();
  return isReferenceChange(row) ? `no file ${label} the change` : `no ${label} to show`;
}

function isFlat(layer) {
  return (layer.isFlat ??= layer.pixels.every((pixel) => pixel === layer.pixels[0]));
}

/** Return the stored [r, g, b, a] of a pixel, or null if it is outside `layer`. */
function getPixelValue(layer, [x, y]) {
  if (!layer || x >= layer.width || y >= layer.height) return null;
  return [...new Uint8Array(layer.pixels.buffer, 4 * (y * layer.width + x), 4)];
}

function formatSigned(number) {
  return number > 0 ? `+${number}` : `${number}`;
}

function buildReading(className, label, text, colour) {
  const swatch = colour && createElement("i", "swatch");
  if (swatch) swatch.style.background = `rgb(${colour.slice(0, 3)})`;
  const value = createElement("code", "", text ?? "–");
  return createElement("div", className, createElement("span", "", label, swatch), value);
}

module.exports = { Comparison, VIEWS };

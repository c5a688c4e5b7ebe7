// Turns one row's files into the layers that the page draws. Workers run this and png.js.
//
// A layer is `{width, height, pixels, half}`, where `half` is the layer at half the size. The bytes
// of a diff layer are deltas multiplied by its `gain`. Rectangles are [x, y, width, height].

const { OPAQUE, averageBytes, decodePng } = require("./png.js");

const PAIR_ROLES = ["reference", "actual"];
const DIFF_FILE_GAIN = 4;
const MAX_THUMBNAIL_PX = 192;

if (!self.document) {
  self.onmessage = async ({ data: job }) => {
    const response = await runJob(job);
    const getBuffers = (layer) => (layer ? [layer.pixels.buffer, ...getBuffers(layer.half)] : []);
    const images = Object.values(response.images);
    self.postMessage(response, images.flatMap(({ layer }) => getBuffers(layer)));
  };
}

/**
 * Return `images`, which maps each role to `{layer}` or `{error}`, and `changes` if the pair was
 * compared. If `job.isThumbnail` is true, `images` has only the role "thumbnail".
 */
async function runJob(job) {
  const response = await decodeImages(job);
  if (!job.isThumbnail) return response;
  const { layer } = response.images.diff ?? {};
  const error = Object.values(response.images).find((image) => image.error)?.error;
  return { images: { thumbnail: layer ? { layer: createThumbnail(layer) } : { error } } };
}

async function decodeImages({ files, isComparable, ignoredRegions, initialRegion }) {
  const images = {};
  for (const role of PAIR_ROLES) {
    if (files[role]) images[role] = await createImage(() => decodePng(files[role]));
  }
  const pair = PAIR_ROLES.map((role) => images[role]?.layer);
  let changes;
  if (isComparable && pair.every(Boolean)) {
    images.diff = await createImage(() => {
      const { diff, isMostlyAlpha } = compareLayers(...pair, ignoredRegions);
      const frame = measureRegion(diff, [0, 0, diff.width, diff.height]);
      const region = initialRegion ? measureRegion(diff, initialRegion) : frame;
      changes = { frame, region, isMostlyAlpha };
      return diff;
    });
  }
  // Computing the diff is faster than decoding it, but only the file reflects 16-bit low bytes.
  if (files.diff && !changes?.frame.worstPixel) {
    const decodeDiff = async () => ({ ...(await decodePng(files.diff)), gain: DIFF_FILE_GAIN });
    images.diff = await createImage(decodeDiff);
  }
  return { images, changes };
}

/** Catch errors here, so that a corrupt or oversized file affects only its own pane. */
async function createImage(createLayer) {
  try {
    const layer = await createLayer();
    for (let level = layer; level.pixels.length > 1; level = level.half) {
      level.half = downsampleLayer(level);
    }
    return { layer };
  } catch (error) {
    return { error: `could not be decoded: ${error.message}` };
  }
}

/** Return the `diff` of two layers of one size, outside `ignoredRegions`, and `isMostlyAlpha`. */
function compareLayers({ width, height, pixels: before }, { pixels: after }, ignoredRegions) {
  const pixels = new Int32Array(before.length);
  const isIgnored = new Uint8Array(width);
  let colourTotal = 0, alphaTotal = 0;
  for (let y = 0, index = 0; y < height; y++) {
    isIgnored.fill(0);
    for (const [left, top, columnCount, rowCount] of ignoredRegions) {
      if (y >= top && y < top + rowCount) isIgnored.fill(1, left, left + columnCount);
    }
    for (let x = 0; x < width; x++, index++) {
      const a = before[index], b = after[index];
      if (a === b || isIgnored[x]) continue;
      const red = getDelta(a, b, 0), green = getDelta(a, b, 8), blue = getDelta(a, b, 16);
      const alpha = getDelta(a, b, 24);
      // As in the diff file, each colour shows at least the delta of alpha.
      pixels[index] = getChannelMaxima(red | (green << 8) | (blue << 16), alpha * 0x010101);
      colourTotal += Math.max(red, green, blue);
      alphaTotal += alpha;
    }
  }
  return { diff: { width, height, pixels, gain: 1 }, isMostlyAlpha: alphaTotal > colourTotal };
}

function getDelta(a, b, shift) {
  return Math.abs(((a >> shift) & 255) - ((b >> shift) & 255));
}

/**
 * Return the `worstPixel` of a diff within a rectangle, and the `meanDelta` of the changed pixels
 * there. Of pixels with equal deltas, the worst is the one nearest to the center of the frame.
 */
function measureRegion({ width, height, pixels }, [left, top, columnCount, rowCount]) {
  let worstPixel = null, maxDelta = 0, minDistance = Infinity, total = 0, changedCount = 0;
  const right = Math.min(left + columnCount, width), bottom = Math.min(top + rowCount, height);
  for (let y = Math.max(top, 0); y < bottom; y++) {
    for (let x = Math.max(left, 0); x < right; x++) {
      const pixel = pixels[y * width + x];
      if (!pixel) continue;
      const delta = Math.max(pixel & 255, (pixel >> 8) & 255, pixel >> 16);
      total += delta;
      changedCount++;
      if (delta < maxDelta) continue;
      const distance = Math.abs(2 * x - width) + Math.abs(2 * y - height);
      if (delta === maxDelta && distance >= minDistance) continue;
      worstPixel = [x, y];
      maxDelta = delta;
      minDistance = distance;
    }
  }
  return { worstPixel, meanDelta: changedCount && total / changedCount };
}

/** Halve a layer. A diff keeps the maximum of four pixels: their mean would hide a single one. */
function downsampleLayer({ width: sourceWidth, height: sourceHeight, pixels: source, gain }) {
  const width = Math.ceil(sourceWidth / 2), height = Math.ceil(sourceHeight / 2);
  const pixels = new Int32Array(width * height);
  for (let y = 0, index = 0; y < sourceHeight; y += 2) {
    const top = y * sourceWidth, bottom = Math.min(y + 1, sourceHeight - 1) * sourceWidth;
    for (let left = 0; left < sourceWidth; left += 2, index++) {
      const right = Math.min(left + 1, sourceWidth - 1);
      const a = source[top + left], b = source[top + right];
      const c = source[bottom + left], d = source[bottom + right];
      if (a === b && a === c && a === d) pixels[index] = a;
      else if (!gain) pixels[index] = averageBytes(averageBytes(a, b), averageBytes(c, d));
      else pixels[index] = getChannelMaxima(getChannelMaxima(a, b), getChannelMaxima(c, d));
    }
  }
  return { width, height, pixels, gain };
}

function getChannelMaxima(a, b) {
  const red = Math.max(a & 0xff, b & 0xff), green = Math.max(a & 0xff00, b & 0xff00);
  return red | green | Math.max(a & 0xff0000, b & 0xff0000);
}

/**
 * Return a small, opaque copy of `diff`. All thumbnails use one square-root curve, so that a delta
 * of 1 is visible and a stronger change is brighter than the changes next to it.
 */
function createThumbnail(diff) {
  let level = diff;
  while (Math.max(level.width, level.height) > MAX_THUMBNAIL_PX) level = level.half;
  const { width, height, pixels, gain } = level;
  const applyCurve = (byte) => 255 * Math.sqrt((byte * DIFF_FILE_GAIN) / gain / 255);
  const bytes = new Uint8ClampedArray(pixels.buffer).map(applyCurve);
  return { width, height, pixels: new Int32Array(bytes.buffer).map((pixel) => pixel | OPAQUE) };
}

module.exports = { DIFF_FILE_GAIN, PAIR_ROLES, runJob };

// A PNG decoder. The browser's own would apply colour profiles and multiply by alpha, which loses
// the stored values and all colour under a transparent pixel.

const GREY = 0, RGB = 2, PALETTE = 3, GREY_ALPHA = 4, RGBA = 6;
const SAMPLES = { [GREY]: 1, [RGB]: 3, [PALETTE]: 1, [GREY_ALPHA]: 2, [RGBA]: 4 };
// A pixel is a 32-bit integer, with red in its lowest byte and alpha in its highest.
const OPAQUE = 0xff << 24;
// Each pass is [left, top, column step, row step].
const ONE_PASS = [[0, 0, 1, 1]];
const ADAM7 = [
  [0, 0, 8, 8], [4, 0, 8, 8], [0, 4, 4, 8], [2, 0, 4, 4], [0, 2, 2, 4], [1, 0, 2, 2], [0, 1, 1, 2],
];

/** Decode `bytes`, a file whose header is already validated, into a layer of 8-bit RGBA. */
async function decodePng(bytes) {
  const png = readChunks(bytes);
  const { width, height } = png;
  const pixelBits = SAMPLES[png.colourType] * png.depth;
  const passes = (png.interlaced ? ADAM7 : ONE_PASS)
    .filter(([left, top]) => left < width && top < height)
    .map(([left, top, columnStep, rowStep]) => ({
      left, top, columnStep, rowStep,
      columnCount: Math.ceil((width - left) / columnStep),
      rowCount: Math.ceil((height - top) / rowStep),
    }));
  const getRowLength = (pass) => Math.ceil((pass.columnCount * pixelBits) / 8);
  const length = passes.reduce((sum, pass) => sum + pass.rowCount * (1 + getRowLength(pass)), 0);
  const stream = await inflateChunks(png.stream, length);

  const pixels = new Int32Array(width * height);
  if (png.depth === 8 && pixelBits >= 24 && !png.interlaced && !png.transparency.length) {
    decodePackedPixels(stream, pixels, width, SAMPLES[png.colourType]);
  } else {
    const rgbaBytes = new Uint8Array(pixels.buffer);
    let offset = 0;
    for (const pass of passes) {
      let previousRow = new Uint8Array(getRowLength(pass));
      for (let y = pass.top; y < height; y += pass.rowStep) {
        const row = stream.subarray(offset + 1, offset + 1 + previousRow.length);
        unfilterRow(stream[offset], row, previousRow, Math.ceil(pixelBits / 8));
        expandRow(png, row, pass, rgbaBytes.subarray((y * width + pass.left) * 4));
        previousRow = row;
        offset += 1 + row.length;
      }
    }
  }
  const hasAlpha = png.colourType >= GREY_ALPHA || png.transparency.length > 0;
  return { width, height, pixels, hasAlpha };
}

function readChunks(bytes) {
  const view = new DataView(bytes.buffer);
  const png = {
    width: view.getUint32(16),
    height: view.getUint32(20),
    depth: bytes[24],
    colourType: bytes[25],
    interlaced: bytes[28] === 1,
    transparency: new Uint8Array(),
    stream: [],
  };
  for (let offset = 8, name = ""; name !== "IEND"; offset += 12 + view.getUint32(offset)) {
    if (offset + 12 > bytes.length) throw new Error("the file is truncated");
    name = String.fromCharCode(...bytes.subarray(offset + 4, offset + 8));
    const body = bytes.subarray(offset + 8, offset + 8 + view.getUint32(offset));
    if (name === "IDAT") png.stream.push(body);
    else if (name === "PLTE") png.palette = body;
    else if (name === "tRNS") png.transparency = body;
  }
  return png;
}

// Each thread decodes one file at a time, and allocating costs as much as inflating does.
let inflateBuffer = new Uint8Array();

async function inflateChunks(chunks, length) {
  const inflater = new DecompressionStream("deflate");
  const writer = inflater.writable.getWriter();
  // A failed write also fails the read below, which reports it.
  for (const chunk of chunks) writer.write(chunk).catch(() => {});
  writer.close().catch(() => {});
  const reader = inflater.readable.getReader();
  // One spare byte, so that the last pixel of three bytes can be read as 32 bits.
  if (inflateBuffer.length <= length) inflateBuffer = new Uint8Array(length + 1);
  for (let byteCount = 0; byteCount < length; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the image data ends early");
    inflateBuffer.set(value.subarray(0, length - byteCount), byteCount);
    byteCount += value.length;
  }
  return inflateBuffer;
}

/** Compute what `unfilterRow` and `expandRow` do for 8-bit RGB and RGBA, a pixel at a time. */
function decodePackedPixels(stream, pixels, width, pixelBytes) {
  const residuals = new DataView(stream.buffer);
  const alpha = pixelBytes === 3 ? OPAQUE : 0;
  let previousRow = new Int32Array(width);
  const stride = 1 + width * pixelBytes;
  for (let offset = 0, start = 0; start < pixels.length; offset += stride, start += width) {
    const row = pixels.subarray(start, start + width);
    unfilterPackedRow(residuals, offset, pixelBytes, alpha, row, previousRow);
    previousRow = row;
  }
}

function unfilterPackedRow(residuals, offset, pixelBytes, alpha, row, previousRow) {
  const filter = residuals.getUint8(offset++);
  if (filter > 4) throw new Error(`unknown filter type ${filter}`);
  for (let x = 0, left = 0, upLeft = 0; x < row.length; x++, offset += pixelBytes) {
    const up = previousRow[x];
    let prediction = 0;
    if (filter === 4) prediction = up === upLeft ? left : predictPaethPixel(left, up, upLeft);
    else if (filter === 1) prediction = left;
    else if (filter === 2) prediction = up;
    else if (filter === 3) prediction = averageBytes(left, up);
    row[x] = left = addBytes(prediction, residuals.getInt32(offset, true)) | alpha;
    upLeft = up;
  }
}

/** Add each byte of `a` to that of `b`, with no carry into the next byte. */
function addBytes(a, b) {
  return ((a & 0x7f7f7f7f) + (b & 0x7f7f7f7f)) ^ ((a ^ b) & ~0x7f7f7f7f);
}

/** Average each byte of `a` with that of `b`, rounding down. */
function averageBytes(a, b) {
  return ((a & b) + (((a ^ b) >>> 1) & 0x7f7f7f7f)) | 0;
}

function predictPaethPixel(left, up, upLeft) {
  if (left === upLeft) return up;
  let pixel = 0;
  for (let shift = 0; shift < 32; shift += 8) {
    const byte = predictPaeth((left >> shift) & 255, (up >> shift) & 255, (upLeft >> shift) & 255);
    pixel |= byte << shift;
  }
  return pixel;
}

function unfilterRow(filter, row, previousRow, pixelBytes) {
  const end = row.length;
  if (filter === 1) {
    for (let i = pixelBytes; i < end; i++) row[i] += row[i - pixelBytes];
  } else if (filter === 2) {
    for (let i = 0; i < end; i++) row[i] += previousRow[i];
  } else if (filter === 3) {
    for (let i = 0; i < end; i++) {
      row[i] += ((i < pixelBytes ? 0 : row[i - pixelBytes]) + previousRow[i]) >> 1;
    }
  } else if (filter === 4) {
    for (let i = 0; i < pixelBytes; i++) row[i] += previousRow[i];
    for (let i = pixelBytes; i < end; i++) {
      row[i] += predictPaeth(row[i - pixelBytes], previousRow[i], previousRow[i - pixelBytes]);
    }
  } else if (filter !== 0) {
    throw new Error(`unknown filter type ${filter}`);
  }
}

function predictPaeth(left, up, upLeft) {
  const fromLeft = Math.abs(up - upLeft);
  const fromUp = Math.abs(left - upLeft);
  const fromUpLeft = Math.abs(left + up - 2 * upLeft);
  if (fromLeft <= fromUp && fromLeft <= fromUpLeft) return left;
  return fromUp <= fromUpLeft ? up : upLeft;
}

/** Write the pixels of `row` to `output` as RGBA. A 16-bit sample keeps its high byte. */
function expandRow(png, row, { columnCount, columnStep }, output) {
  const { colourType, depth, palette, transparency } = png;
  const count = SAMPLES[colourType];
  const samples = unpackSamples(row, depth, columnCount * count);
  const shift = depth === 16 ? 8 : 0;
  const gain = depth < 8 ? 255 / (2 ** depth - 1) : 1;
  const channelStep = count >= 3 ? 1 : 0;
  const key = colourType <= RGB && transparency.length && unpackSamples(transparency, 16, count);
  for (let source = 0; source < samples.length; source += count) {
    const target = (4 * columnStep * source) / count;
    if (colourType === PALETTE) {
      for (let c = 0; c < 3; c++) output[target + c] = palette[3 * samples[source] + c];
      output[target + 3] = transparency[samples[source]] ?? 255;
      continue;
    }
    for (let c = 0; c < 3; c++) {
      output[target + c] = (samples[source + c * channelStep] >> shift) * gain;
    }
    if (colourType >= GREY_ALPHA) output[target + 3] = samples[source + count - 1] >> shift;
    else output[target + 3] = key && matchesColourKey(samples, source, key) ? 0 : 255;
  }
}

function matchesColourKey(samples, source, key) {
  return key.every((sample, c) => sample === samples[source + c]);
}

function unpackSamples(bytes, depth, count) {
  if (depth === 8) return bytes;
  const samples = new Uint16Array(count);
  const mask = 2 ** depth - 1;
  for (let i = 0, bit = 0; i < count; i++, bit += depth) {
    const offset = bit >> 3;
    if (depth === 16) samples[i] = (bytes[offset] << 8) | bytes[offset + 1];
    else samples[i] = (bytes[offset] >> (8 - depth - (bit & 7))) & mask;
  }
  return samples;
}

module.exports = { OPAQUE, averageBytes, decodePng };

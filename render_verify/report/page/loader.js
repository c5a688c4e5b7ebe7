// Schedules decoding on workers: the open row, the rows next to it, then the visible thumbnails.

const { PAIR_ROLES, runJob } = require("./layers.js");
const { clamp, getElement } = require("./utilities.js");
const { getInitialRegion, getRegions } = require("./rows.js");

const MAX_WORKERS = 4;
// Decoded rows are cached up to this many pixels, at a little over 5 bytes each.
const MAX_CACHED_PIXELS = 64e6;

function getFileBytes(imageId) {
  const text = atob(getElement(imageId).textContent.split(",")[1]);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

const getEmbeddedRoles = (row) => Object.keys(row.images).filter((role) => row.images[role].id);

function isComparable(row) {
  const [before, after] = PAIR_ROLES.map((role) => row.images[role]?.size?.join());
  return Boolean(before) && before === after && row.cause !== "flat";
}

const hasThumbnail = (row) => Boolean(row.images.diff?.id) || isComparable(row);

class Loader {
  requestedRows = [];
  requestedThumbnails = new Set();
  /** Maps a row to its `{images, changes}`. */
  cache = new Map();
  /** Maps a worker to its `{row, isThumbnail}`, or to null while it is idle. */
  jobs = new Map();

  /** `onImages(row)` and `onThumbnail(row, image)` are called when a job finishes. */
  constructor({ onImages, onThumbnail }) {
    Object.assign(this, { onImages, onThumbnail });
    const source = new Blob([getElement("decoder").textContent], { type: "text/javascript" });
    const url = URL.createObjectURL(source);
    for (let i = 0; i < clamp(navigator.hardwareConcurrency, 2, MAX_WORKERS); i++) {
      const worker = new Worker(url);
      worker.onmessage = ({ data }) => this.finishJob(worker, data);
      worker.onerror = () => this.removeWorker(worker);
      this.jobs.set(worker, null);
    }
  }

  /** A CI server's policy may forbid workers. Without any, the main thread decodes. */
  removeWorker(worker) {
    this.jobs.delete(worker);
    const mainThread = {
      postMessage: async (job) => this.finishJob(mainThread, await runJob(job)),
    };
    if (!this.jobs.size) this.jobs.set(mainThread, null);
    this.startJobs();
  }

  /** Decode `rows` in order, and evict all other rows from the cache. */
  prefetchRows(rows) {
    let pixelCount = 0;
    this.requestedRows = [...new Set(rows)].filter((row, index) => {
      for (const { size } of Object.values(row.images)) pixelCount += size ? size[0] * size[1] : 0;
      return getEmbeddedRoles(row).length && (index === 0 || pixelCount <= MAX_CACHED_PIXELS);
    });
    for (const row of this.cache.keys()) {
      if (!this.requestedRows.includes(row)) this.cache.delete(row);
    }
    // Deferred, so that a cached row is drawn first.
    setTimeout(() => this.startJobs());
  }

  setThumbnailRequested(row, isRequested) {
    if (isRequested) this.requestedThumbnails.add(row);
    else this.requestedThumbnails.delete(row);
    this.startJobs();
  }

  /** Return the `{images, changes}` of `row`, or undefined until they are decoded. */
  getImages(row) {
    return getEmbeddedRoles(row).length ? this.cache.get(row) : { images: row.images };
  }

  startJobs() {
    for (const [worker, job] of this.jobs) {
      if (job) continue;
      const findJob = (rows, isThumbnail) => {
        const running = [...this.jobs.values()].filter((job) => job?.isThumbnail === isThumbnail);
        const row = rows.find((row) => !running.some((job) => job.row === row));
        return row && { row, isThumbnail };
      };
      const nextJob =
        findJob(this.requestedRows.filter((row) => !this.cache.has(row)), false) ??
        findJob([...this.requestedThumbnails], true);
      if (nextJob) this.startJob(worker, nextJob);
    }
  }

  startJob(worker, job) {
    const { row, isThumbnail } = job;
    const roles = isThumbnail && row.images.diff?.id ? ["diff"] : getEmbeddedRoles(row);
    const files = roles.map((role) => [role, getFileBytes(row.images[role].id)]);
    const ignored = getRegions(row).filter(({ kind }) => kind === "ignored");
    const message = {
      files: Object.fromEntries(files),
      isThumbnail,
      isComparable: isComparable(row),
      ignoredRegions: ignored.map(({ rectangle }) => rectangle),
      initialRegion: getInitialRegion(row),
    };
    this.jobs.set(worker, job);
    worker.postMessage(message, files.map(([, bytes]) => bytes.buffer));
  }

  finishJob(worker, { images, changes }) {
    const { row, isThumbnail } = this.jobs.get(worker);
    this.jobs.set(worker, null);
    if (isThumbnail) {
      this.requestedThumbnails.delete(row);
      this.onThumbnail(row, images.thumbnail);
    } else if (this.requestedRows.includes(row)) {
      this.cache.set(row, { images: { ...row.images, ...images }, changes });
      this.onImages(row);
    }
    this.startJobs();
  }
}

module.exports = { Loader, getFileBytes, hasThumbnail };

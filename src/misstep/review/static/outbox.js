// Changes wait here, and in the browser's storage, until the server says that they are on disk.

import { el } from "pages/dom.js";
import { apiPath, send } from "./api.js";
import { choose } from "./dialog.js";
import { inBrowser } from "./storage.js";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 3000;
// The run has other text by now, or is locked, so trying again cannot help.
const OUT_OF_DATE = [410, 423];
// No fault of the write's. With 412, another review's server has taken the address for now.
const PASSING = [401, 408, 412, 429];

/**
 * The unsent work, one write for each document. A write's first version may have arrived unanswered,
 * so that one is only ever repeated as it was. Later changes replace each other behind it.
 * A write that can be merged has a `base`: what its `revision` held.
 * @type {{key: string, path: string, revision: number, base?: object, versions: object[], listener?: Listener}[]}
 */
const pending = [];
let settings, delivery, lastWasSaved;

/**
 * @typedef {object} Listener
 * @property {(document: object) => void} [saved] The server has this on disk.
 * @property {(document: object | undefined) => void} [dropped] The person gave the change up.
 * @property {(state: object, document: object, base: object) => void} [merged] It now builds on someone else's.
 */

/**
 * Sends whatever an earlier page left unsent.
 * @param {object} options
 * @param {string} options.shelf Keeps one person's work on one review apart from the rest.
 * @param {string} options.owner Tells a review from its copies too, which share a shelf.
 * @param {(state: "idle" | "saving" | "saved" | "failing", words?: string) => void} options.report
 * @param {(mine: object, saved: object) => Node} options.compare Shows a conflict.
 * @param {(base: object, winner: object, other: object) => object} [options.merge] Joins two versions' changes.
 */
export function startOutbox(options) {
  settings = options;
  const left = inBrowser.keys(`unsent:${options.shelf}:`).sort().map(inBrowser.read);
  pending.push(...left.filter((write) => write?.versions?.length && (write.owner ?? options.owner) === options.owner));
  addEventListener("beforeunload", (event) => pending.length > 0 && event.preventDefault());
  if (pending.length > 0) delivery = deliverAll();
}

/** PUTs the whole of a document, adding `revision` and `request`. @param {Listener} listener */
export function save(path, { revision, base }, body, listener) {
  let write = pending.findLast((other) => other.path === path);
  if (!write) {
    write = { key: `unsent:${settings.shelf}:${Date.now()}:${randomId()}`, path, revision, base, versions: [] };
    pending.push(write);
  }
  write.versions.splice(1, 1, { ...body, request: randomId() });
  write.listener = listener;
  keep(write);
  delivery ??= deliverAll();
}

/** Resolves once nothing is waiting. */
export const allSent = () => delivery ?? Promise.resolve();

// crypto.randomUUID is missing on plain HTTP away from loopback.
const randomId = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("-");

function keep({ key, path, revision, base, versions }) {
  if (versions.length > 0) inBrowser.write(key, { key, owner: settings.owner, path, revision, base, versions });
  else inBrowser.remove(key);
}

async function deliverAll() {
  settings.report("saving");
  let pause = FIRST_PAUSE_MS;
  while (pending.length > 0) {
    const [write] = pending;
    const failure = await deliver(write);
    keep(write);
    if (write.versions.length === 0) pending.shift();
    settings.report(failure ? "failing" : "saving", failure);
    if (failure) await new Promise((resolve) => setTimeout(resolve, pause));
    pause = failure ? Math.min(2 * pause, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
  }
  delivery = undefined;
  settings.report(lastWasSaved ? "saved" : "idle");
}

/** Gives the reason, if it must be tried again. */
async function deliver(write) {
  let saved;
  try {
    saved = await send("PUT", write.path, { ...write.versions[0], revision: write.revision });
  } catch (error) {
    if (error.status === 409 && error.body.current) return resolveConflict(write, error.body.current);
    const isRefusal = error.status >= 400 && error.status < 500 && !PASSING.includes(error.status);
    return isRefusal ? resolveRefusal(write, error) : error.message;
  }
  lastWasSaved = true;
  const sent = write.versions.shift();
  write.base &&= sent;
  write.revision = saved.revision;
  write.listener?.saved?.(saved);
}

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

const subjectOf = ({ path }) => el("b", {}, new URL(path, location).searchParams.get("id"));

async function resolveConflict(write, current) {
  const { base } = write;
  const latest = write.versions.at(-1);
  // Merged both ways round, the two differ only where both people changed the same thing.
  const versions = base
    ? { mine: settings.merge(base, latest, current), saved: settings.merge(base, current, latest) }
    : { mine: latest, saved: current };
  const answer = isSame(versions.mine, versions.saved) ? "mine" : await askWhich(write, versions);
  if (answer === "saved" && !base) return drop(write, current);
  write.revision = current.revision;
  write.versions = [{ ...latest, ...versions[answer], request: randomId() }];
  write.base &&= current;
  if (base) write.listener?.merged?.(versions[answer], current, base);
}

function askWhich(write, { mine, saved }) {
  const rest = write.base && " Whichever you choose, the other changes from both sides are kept.";
  const content = [
    el("p", {}, subjectOf(write), " was saved from somewhere else, such as another tab. Nothing has been overwritten.", rest),
    settings.compare(mine, saved),
  ];
  return choose("Two versions", content, { saved: "Keep the saved version", mine: "Replace it with this tab's" });
}

async function resolveRefusal(write, error) {
  const content = [el("p", {}, "The server refused a change to ", subjectOf(write), "."), el("p", {}, error.message)];
  const options = OUT_OF_DATE.includes(error.status)
    ? { reload: "Give up the change and reload" }
    : { retry: "Try again", drop: "Give up the change" };
  const answer = await choose("Not saved", content, options);
  if (answer === "retry") write.versions = write.versions.slice(-1);
  else drop(write);
  if (answer === "reload") allSent().then(() => location.reload());
}

function drop(write, current) {
  lastWasSaved = false;
  write.versions = [];
  write.listener?.dropped?.(current);
}

/** A document being edited: each change is sent at once, and can be undone. */
export class Draft {
  #path;
  #digest;
  #editable;
  #isShared;
  #past = [];
  #future = [];

  /** Called whenever `now` or `saved` changes. */
  onChange = () => {};

  /** `editable(document)` picks out what the page sends, also from null. A shared document's changes are merged with other people's. */
  constructor(route, { id, digest }, document, editable, { isShared = false } = {}) {
    this.#path = apiPath(route, { id });
    this.#digest = digest;
    this.#editable = editable;
    this.#isShared = isShared;
    this.#received(document);
    this.now = this.saved;
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  /** `stop` is where undoing the change takes the person back to. */
  change(state, stop) {
    if (isSame(state, this.now)) return;
    this.#past.push({ state: this.now, stop });
    this.#future = [];
    this.#send(state);
  }

  /** Gives the stop of the change, if there was one. */
  undo() {
    return this.#restore(this.#past, this.#future);
  }

  redo() {
    return this.#restore(this.#future, this.#past);
  }

  #restore(from, to) {
    if (from.length === 0) return undefined;
    const { state, stop } = from.pop();
    to.push({ state: this.now, stop });
    this.#send(state);
    return stop;
  }

  #send(state) {
    this.now = state;
    save(
      this.#path,
      { revision: this.document?.revision ?? 0, base: this.#isShared ? this.saved : undefined },
      { ...state, digest: this.#digest },
      {
        saved: (document) => this.#received(document),
        merged: (merged, document, base) => {
          // Undo takes back only this person's changes.
          for (const each of [...this.#past, ...this.#future]) each.state = settings.merge(base, document, each.state);
          this.now = merged;
          this.#received(document);
        },
        dropped: (document = this.document) => {
          // Undoing past this point would overwrite the version that was just chosen.
          this.#past = [];
          this.#future = [];
          this.now = this.#editable(document);
          this.#received(document);
        },
      },
    );
    this.onChange();
  }

  #received(document) {
    this.document = document;
    this.saved = this.#editable(document);
    this.onChange();
  }
}

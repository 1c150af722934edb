// The state of reviewing one category: the queue of posts, and the answers that can be undone.
import { getJson } from "../../lib/api.js";
import { storeVerdict, undoVerdict, withdrawVerdicts } from "../../lib/verdicts.js";
import { toPostItems } from "../posts/post.js";

/** Batches are small, so that the next is selected by a model that has learned from this one. */
const BATCH_SIZE = 12;
const MAX_REQUEST_SIZE = 200;
/** After an answer, the next post cannot be answered for this long, so a double tap gives one verdict. */
const MIN_DISPLAY_MS = 500;

/**
 * Operations run one at a time, in order. An answer is ignored while `isBusy`, because it may be meant for a post that
 * is no longer shown. An undo is queued. `onChange` is called whenever a public property changes.
 */
export class ReviewSession {
  /** The post to judge: undefined while loading, and null if the queue is empty. */
  item;
  /** `{ type: "answer" | "undo", labels }`. `labels` is null for a skip. */
  lastOperation = null;
  error = null;

  #queue = [];
  /** `{ item, labels, verdictId }` for each answer. */
  #history = [];
  /** `{ item, labels, isRefused }` of a pending or failed request. Unless it `isRefused`, it may have been stored. */
  #unconfirmed = null;
  #purpose;
  #pendingCount = 0;
  #lastTask = Promise.resolve();

  constructor(category, onChange) {
    this.category = category;
    this.onChange = onChange;
  }

  get isBusy() {
    return this.#pendingCount > 0;
  }

  get canUndo() {
    return Boolean(this.#history.length || this.#unconfirmed);
  }

  get isSaveFailed() {
    return Boolean(this.error && this.#unconfirmed);
  }

  setPurpose(purpose) {
    return this.#enqueue(() => {
      this.#purpose = purpose;
      this.#queue = this.#unconfirmed ? [this.#unconfirmed.item] : [];
      return this.#showNext();
    });
  }

  refill() {
    return this.#enqueue(() => this.#showNext());
  }

  /** `labels` maps category names to booleans. Null skips the post, and so does a 404, for a deleted post. */
  async answer(labels) {
    if (this.isBusy || !this.item) return;
    const { item } = this;
    await this.#enqueue(async () => {
      if (JSON.stringify(labels) !== JSON.stringify(this.#unconfirmed?.labels)) await this.#withdrawUnconfirmed();
      this.lastOperation = null;
      this.#unconfirmed = labels && { item, labels };
      this.onChange();
      const response = labels && (await this.#storeUnconfirmed());
      this.#unconfirmed = null;
      this.#history.push({ item: this.#queue.shift(), labels: response && labels, verdictId: response?.verdict });
      await this.#showNext();
      await new Promise((resolve) => setTimeout(resolve, MIN_DISPLAY_MS));
      this.lastOperation = { type: "answer", labels: response && labels };
    });
  }

  undo() {
    return this.#enqueue(async () => {
      if (!this.canUndo) return;
      const { item, labels, verdictId } = this.#unconfirmed ?? this.#history.at(-1);
      if (this.#unconfirmed) await this.#withdrawUnconfirmed();
      else {
        if (verdictId) await undoVerdict(verdictId);
        this.#history.pop();
      }
      this.#queue = [item, ...this.#queue.filter(({ post }) => post.id !== item.post.id)];
      this.lastOperation = { type: "undo", labels };
      await this.#showNext();
    });
  }

  /** Returns the response, or null if the post has been deleted. */
  async #storeUnconfirmed() {
    try {
      return await storeVerdict(this.#unconfirmed.item.post.id, this.#unconfirmed.labels);
    } catch (error) {
      if (error.status === 404) return null;
      this.#unconfirmed.isRefused = error.status < 500;
      throw error;
    }
  }

  async #withdrawUnconfirmed() {
    const { item, labels, isRefused } = this.#unconfirmed ?? {};
    if (labels && !isRefused)
      await Promise.all(Object.keys(labels).map((name) => withdrawVerdicts(item.post.id, name)));
    this.#unconfirmed = null;
  }

  #enqueue(task) {
    this.#pendingCount++;
    this.onChange();
    const finishTask = (error) => {
      this.error = error;
      this.#pendingCount--;
      this.onChange();
    };
    return (this.#lastTask = this.#lastTask.then(task).then(() => finishTask(null), finishTask));
  }

  async #showNext() {
    try {
      if (!this.#queue.length) this.#queue = await this.#fetchBatch();
    } finally {
      this.item = this.#queue[0] ?? null;
      this.onChange();
    }
  }

  async #fetchBatch() {
    const skippedCount = this.#history.filter(({ verdictId }) => !verdictId).length;
    const limit = Math.min(BATCH_SIZE + skippedCount, MAX_REQUEST_SIZE);
    const page = await getJson("review", { category: this.category, purpose: this.#purpose, limit });
    const seenIds = new Set(this.#history.map(({ item }) => item.post.id));
    return toPostItems(page)
      .filter(({ post }) => !seenIds.has(post.id))
      .slice(0, BATCH_SIZE);
  }
}

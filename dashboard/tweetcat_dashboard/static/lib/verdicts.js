// Reading, storing and removing verdicts. Every change is idempotent, so it is safe to retry after a lost response.
import { getJson, postJson, sendDelete } from "./api.js";

export const isFromPerson = ({ annotator }) => annotator === "person";

export const describeAnnotator = (verdict) =>
  isFromPerson(verdict) ? "A person" : `The LLM (${verdict.annotator.replace(/^llm:/, "")})`;

/** Returns the effective `{ id, category, value, annotator }` for each of `posts` and each category that has one. */
export const fetchVerdicts = async (posts) =>
  posts.length ? (await getJson("feedback", { id: posts.map(({ id }) => id) })).verdicts : [];

/** `labels` maps category names to booleans. It never creates a category, nor restores a deleted one. */
export const storeVerdict = (postId, labels, { isCorrection = false } = {}) =>
  postJson("feedback", { id: postId, labels, correction: isCorrection, create: false });

/** The verdict that it replaced applies again. A 404 means that it has been undone already. */
export const undoVerdict = (verdictId) =>
  sendDelete(`feedback/${verdictId}`).catch((error) => error.status === 404 || Promise.reject(error));

/** Removes all of people's verdicts on one post and category. */
export const withdrawVerdicts = (postId, category) => sendDelete("feedback", { id: postId, category });

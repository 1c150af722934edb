// Texts to which the current model gives a label, for demonstrating it.
import { getJson, postJson } from "./api.js";

const PLAIN_WORD = /^[\p{L}\p{N}]+$/u;

const stripHashtags = (text) =>
  text
    .replace(/(?<!\S)#\S+/gu, "")
    .replace(/\s+/g, " ")
    .trim();

async function filterLabeledTexts(texts) {
  const { results } = await postJson("classify", { texts });
  return results.filter(({ labels }) => labels.length).map(({ text }) => text);
}

/** Returns recent posts that get a label without their hashtags. It prefers those that have none. */
export async function findRecentTexts() {
  for (const query of [{ untagged: true, predicted: true }, {}]) {
    const { posts, sensitive } = await getJson("posts", { ...query, limit: 100 });
    const candidates = posts.filter((_, index) => !sensitive[index]).map(({ text }) => stripHashtags(text));
    const texts = await filterLabeledTexts(candidates);
    if (texts.length > 1 || !query.untagged) return texts;
  }
}

/** Joins a large category's strongest terms. Only letters and digits are kept, so it is safe in a shell command. */
export async function makeTextFromTerms() {
  const { categories } = await getJson("categories", { limit: 10 });
  for (const { name } of categories) {
    const { terms } = await getJson("terms", { category: name });
    const words = terms.map(([term]) => term).filter((term) => PLAIN_WORD.test(term));
    const [text] = await filterLabeledTexts([4, 8, 16].map((wordCount) => words.slice(0, wordCount).join(" ")));
    if (text) return text;
  }
  return null;
}

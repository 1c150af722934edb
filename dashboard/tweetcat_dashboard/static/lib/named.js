// Named categories, from /v1/named.
import { useEndpoint } from "./resource.js";

export const useNamedPage = () => useEndpoint("named", {}, 1500);

const foldName = (name) => name.normalize("NFKC").replace(/\s+/g, " ").trim().toLowerCase();

/** Finds a category by its name or a former one, in any letter case, so that old links follow a rename. */
export function findCategory(categories, name) {
  const isMatch = (candidate) => foldName(candidate) === foldName(name);
  return (
    categories.find((category) => isMatch(category.name)) ??
    categories.find((category) => category.former_names?.some(isMatch))
  );
}

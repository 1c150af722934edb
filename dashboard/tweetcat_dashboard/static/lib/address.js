// A view's state is stored in the URL, as `#/path?name=value`, so that links, reloads and Back all restore it.
import { useWindowEvent } from "./hooks.js";
import { useReducer } from "./preact.js";

/** The period is shared by all views, so links carry these parameters. */
const PERIOD_PARAMETERS = ["span", "from", "to"];

/** Omits empty, null and false values. An array repeats its parameter. */
export const toSearchParams = (values) =>
  new URLSearchParams(
    Object.entries(values).flatMap(([name, value]) =>
      [value]
        .flat()
        .filter(Boolean)
        .map((item) => [name, item]),
    ),
  );

const readSearchParams = () => new URLSearchParams(location.hash.replace(/^[^?]*/, ""));
const formatHash = (path, values) => `#/${path}?${toSearchParams(values)}`.replace(/\?$/, "");

export const getPath = () => location.hash.replace(/^#\/?/, "").split("?")[0];
export const getParameter = (name) => readSearchParams().get(name) ?? "";
export const getParameterList = (name) => readSearchParams().getAll(name);
export const getFlag = (name) => getParameter(name) === "true";
export const getParameters = (names) => Object.fromEntries(names.map((name) => [name, getParameter(name)]));

/** Returns the parameter if it is a key of `options`, and otherwise `defaultValue`. */
export const getChoice = (name, options, defaultValue) =>
  Object.hasOwn(options, getParameter(name)) ? getParameter(name) : defaultValue;

/** Returns the URL of the view at `path`, with the current period unless `values` overrides it. */
export const makeHref = (path, values = {}) => formatHash(path, { ...getParameters(PERIOD_PARAMETERS), ...values });

/** With `replace`, no history entry is added. */
export function navigate(hash, { replace = false } = {}) {
  if (hash === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", hash);
  dispatchEvent(new Event("hashchange"));
}

export function updateParameters(values, options) {
  const current = Object.fromEntries([...readSearchParams().keys()].map((name) => [name, getParameterList(name)]));
  navigate(formatHash(getPath(), { ...current, ...values }), options);
}

/** Updates parameters that change a list's contents, and so also resets its pagination. */
export const updateFilters = (values, options) => updateParameters({ before: null, page: null, ...values }, options);

/** Re-renders the calling component, and so its descendants, when the URL changes. */
export function useAddress() {
  const [, rerender] = useReducer((renderCount) => renderCount + 1, 0);
  useWindowEvent("hashchange", rerender);
}

// The period in the URL: a `span` that ends at the newest post, or a range of `from` and `to`.
// A bound is a UTC date, which is included, or an ISO 8601 time, where `to` is exclusive.
import { getChoice, getParameters, updateFilters } from "./address.js";
import { DAY, parseTime } from "./format.js";

export const SPANS = { "5m": "5 min", "1h": "Hour", "24h": "Day", "7d": "Week", "30d": "Month", all: "All" };

const toIsoTime = (seconds) => new Date(seconds * 1000).toISOString().replace(/\.\d+Z$/, "Z");
export const toIsoDate = (seconds) => toIsoTime(seconds).slice(0, 10);

/** Returns the API's query parameters: `{ from, to }` if either is set, and otherwise `{ span }`. */
export function getPeriodQuery() {
  const range = getParameters(["from", "to"]);
  return range.from || range.to ? range : { span: getChoice("span", SPANS, "all") };
}

/** Converts `from` and `to` to `{ start, end }` in seconds. An absent or invalid bound is NaN. */
export const parseRange = ({ from = "", to = "" }) => ({
  start: parseTime(from),
  end: parseTime(to) + (to.includes("T") ? 0 : DAY),
});

/** Converts `{ start, end }` in seconds to URL parameters, which are dates if the range is whole days. */
export function toRangeParameters({ start, end }) {
  if (start % DAY || end % DAY) return { span: null, from: toIsoTime(start), to: toIsoTime(end) };
  return { span: null, from: toIsoDate(start), to: toIsoDate(end - 1) };
}

export const setPeriod = (parameters) => updateFilters({ span: null, from: null, to: null, ...parameters });
export const selectRange = (range) => setPeriod(toRangeParameters(range));

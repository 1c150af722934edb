// The chart and the table of a /v1/shares response.
import {
  DAY,
  formatCount,
  formatDate,
  formatMonth,
  formatPeriod,
  formatPlural,
  formatShare,
  parseTime,
} from "../lib/format.js";
import { selectRange } from "../lib/period.js";
import { html } from "../lib/preact.js";
import { Chart } from "./chart/chart.js";
import { CategoryLink, Table } from "./data.js";

export const CHART_HEIGHT = 320;
const MAX_LINES = 5;
const MAX_TABLE_ROWS = 200;
const PERIOD_FORMATTERS = { day: formatDate, week: (time) => `Week of ${formatDate(time)}`, month: formatMonth };

const formatGroup = (group) => group || "(no value)";

export const describeIntervals = (rows) =>
  `Estimated by the current model${rows.some(({ low }) => low != null) ? ", with 95% intervals" : ""}.`;

/** Returns `[key, rows]` pairs, by descending sum of `getWeight`. */
function groupByLargest(rows, key, getWeight) {
  const sumWeights = (group) => group.reduce((sum, row) => sum + getWeight(row), 0);
  return [...Map.groupBy(rows, (row) => row[key])].sort(([, a], [, b]) => sumWeights(b) - sumWeights(a));
}

/** Returns the boundaries of every period from the first row's to the last's, including those with no rows. */
function listEdges(rows, by) {
  const starts = rows.map(({ period }) => parseTime(period)).sort((a, b) => a - b);
  const edges = [starts[0]];
  while (edges.at(-1) <= starts.at(-1)) {
    const date = new Date(edges.at(-1) * 1000);
    edges.push(
      by === "month" ? date.setUTCMonth(date.getUTCMonth() + 1) / 1000 : edges.at(-1) + (by === "week" ? 7 : 1) * DAY,
    );
  }
  return edges;
}

/** Draws a line for each of the largest categories or, with `groupedBy`, for each largest group of one category. */
export function SharesChart({ page: { by, shares: rows, caveats, groupedBy } }) {
  const categories = groupByLargest(rows, "category", ({ share, posts }) => share * posts);
  const [largestName, largestRows] = categories[0];
  const lines = groupedBy ? groupByLargest(largestRows, "group", ({ posts }) => posts) : categories;
  const edges = listEdges(rows, by);

  function toSeries([name, lineRows], index) {
    const rowsByTime = new Map(lineRows.map((row) => [parseTime(row.period), row]));
    const getValues = (key) => edges.slice(0, -1).map((time) => rowsByTime.get(time)?.[key] ?? null);
    return {
      name: groupedBy ? formatGroup(name) : name,
      values: getValues("share"),
      band: { low: getValues("low"), high: getValues("high") },
      color: `line-${index + 1}`,
      isCategory: !groupedBy,
    };
  }
  function describePoint(index) {
    const pointRows = largestRows.filter(({ period }) => parseTime(period) === edges[index]);
    const postCount = pointRows.reduce((sum, { posts }) => sum + posts, 0);
    return `${PERIOD_FORMATTERS[by](edges[index])}, ${formatPlural(postCount, "post")}`;
  }

  const title = groupedBy ? `Share of posts about ${largestName}, by ${groupedBy}` : "Share of posts";
  const omittedCount = lines.length - MAX_LINES;
  return html`
    ${groupedBy && html`<h3>${title}</h3>`}
    <${Chart}
      title=${title}
      subtitle=${`Per ${by}, ${formatPeriod({ start: edges[0], end: edges.at(-1) })}. ${describeIntervals(rows)}`}
      notes=${caveats}
      kind="lines"
      scale="share"
      height=${CHART_HEIGHT}
      edges=${edges}
      series=${lines.slice(0, MAX_LINES).map(toSeries)}
      formatValue=${formatShare}
      describePoint=${describePoint}
      onSelect=${selectRange}
    />
    ${
      omittedCount > 0 &&
      html`<p class="note after">The CSV also has ${formatCount(omittedCount)} more, which are smaller.</p>`
    }
  `;
}

export function SharesTable({ page: { shares: rows, groupedBy } }) {
  const renderShare = ({ share, low, high }) => html`
    ${formatShare(share)}${low != null && html`<small>${formatShare(low)} to ${formatShare(high)}</small>`}
  `;
  const columns = [
    ["Category", ({ category }) => html`<span class="named"><${CategoryLink} name=${category} /></span>`],
    ...(groupedBy ? [[groupedBy, ({ group }) => formatGroup(group), "wrap"]] : []),
    ["Share", renderShare, "number"],
    ["Of posts", ({ posts }) => formatCount(posts), "number"],
    ["Basis", ({ basis }) => basis, "number wide"],
  ];
  return html`
    <${Table}
      columns=${columns}
      rows=${rows.slice(0, MAX_TABLE_ROWS)}
      getKey=${({ category, group }) => JSON.stringify([category, group])}
    />
    ${rows.length > MAX_TABLE_ROWS && html`<p class="note after">The CSV has all ${formatCount(rows.length)} rows.</p>`}
  `;
}

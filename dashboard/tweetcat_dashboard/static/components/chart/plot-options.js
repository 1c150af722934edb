// The uPlot configuration of a chart. `chart` has the fields that `Chart` documents.
import { DAY, formatCompact, formatDay, formatMinute, formatMonth, formatSecond } from "../../lib/format.js";

export const FONT_FAMILY = "Inter, system-ui, Helvetica, Arial, sans-serif";
export const LINE_WIDTH = 1.75;
export const POINT_DIAMETER = 4.5;
export const BAR_FRACTION = 0.78;
export const MAX_BAR_WIDTH = 44;
const COUNT_INCREMENTS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9].flatMap((size) => [size, 2 * size, 5 * size]);

/** Returns a function from a CSS variable's name to its value in the theme of `element`. */
export const makePalette = (element) => (name) => getComputedStyle(element).getPropertyValue(`--${name}`);

/** Returns the x column and one per series. Bars are cumulative and tallest first, so each is painted over the last. */
export function toColumns({ kind, edges, series }) {
  const centers = edges.slice(1).map((end, index) => (edges[index] + end) / 2);
  if (kind !== "bars") return [centers, ...series.map(({ values }) => values)];
  let sums = centers.map(() => 0);
  return [centers, ...series.map(({ values }) => (sums = sums.map((sum, index) => sum + values[index]))).reverse()];
}

/** `getChart` returns the current chart, whose data may change during the life of the plot. */
export function makePlotOptions(getChart, getColor) {
  const { kind, series, scale } = getChart();
  const colors = series.map(({ color }) => getColor(color));
  const axis = { stroke: getColor("muted"), font: `11px ${FONT_FAMILY}`, ticks: { show: false } };
  return {
    padding: [12, 28, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    legend: { show: false },
    scales: {
      x: { range: () => [getChart().edges[0], getChart().edges.at(-1)] },
      y: { range: (_plot, _min, max) => [0, getAxisMax(getChart(), max)] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 64,
        grid: { show: false },
        values: (_plot, ticks, _axis, _space, step) => formatTimeTicks(ticks, step, getChart().edges),
      },
      {
        ...axis,
        size: 42,
        space: 32,
        incrs: { share: COUNT_INCREMENTS.map((step) => step / 1000), percent: [0.25, 0.5] }[scale] ?? COUNT_INCREMENTS,
        grid: { stroke: getColor("line"), width: 1 },
        values: (_plot, ticks) => ticks.map((tick) => (scale ? `${formatCompact(tick * 100)}%` : formatCompact(tick))),
      },
    ],
    series: [{}, ...(kind === "bars" ? colors.toReversed().map(makeBarStyle) : colors.map(makeLineStyle))],
  };
}

function getAxisMax({ scale, series }, maxValue) {
  if (scale === "percent") return 1;
  if (scale !== "share") return Math.max(maxValue * 1.08, 4);
  const upperBounds = series.flatMap(({ band }) => band?.high ?? []);
  return Math.min(upperBounds.reduce((max, bound) => Math.max(max, bound), Math.max(maxValue, 0.005)) * 1.08, 1);
}

/** If a point covers a day or more, hours are not labelled. */
function formatTimeTicks(ticks, step, edges) {
  if (step >= 28 * DAY) return ticks.map(formatMonth);
  if (step < 60) return ticks.map(formatSecond);
  const formatHour = edges[1] - edges[0] < DAY ? formatMinute : () => "";
  return ticks.map((tick) => (tick % DAY ? formatHour(tick) : formatDay(tick)));
}

const makeBarStyle = (fill) => ({
  fill,
  width: 0,
  paths: uPlot.paths.bars({ size: [BAR_FRACTION, MAX_BAR_WIDTH] }),
  points: { show: false },
});

/** A line breaks at a null, so a value between two nulls is drawn as a dot. */
const makeLineStyle = (stroke) => ({
  stroke,
  width: LINE_WIDTH,
  points: {
    show: false,
    size: POINT_DIAMETER,
    fill: stroke,
    filter: (plot, seriesIndex) =>
      findRuns(plot.data[seriesIndex])
        .filter((run) => run.length === 1)
        .flat(),
  },
});

/** Returns the indices of each run of consecutive non-null `values`. */
export function findRuns(values) {
  const runs = [];
  values.forEach((value, index) => {
    if (value == null) return;
    if (values[index - 1] == null) runs.push([]);
    runs.at(-1).push(index);
  });
  return runs;
}

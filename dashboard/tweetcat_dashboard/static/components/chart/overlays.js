// The shapes that uPlot does not draw: the warm-up, model changes and confidence bands.
import { findRuns } from "./plot-options.js";
import { toPolyline, toRectangle } from "./shapes.js";

const BAND_OPACITY = 0.18;
const MIN_WARM_UP_LABEL_WIDTH = 76;
/** Model changes that are on average closer than this are drawn as short ticks. */
const MIN_MARK_SPACING = 50;

/** Returns the plotting area of `plot` and its scales, in CSS pixels from the corner of its canvas. */
export function getFrame(plot) {
  const toPosition = (scale) => (value) => plot.valToPos(value, scale, true) / uPlot.pxRatio;
  const [toX, toY] = [toPosition("x"), toPosition("y")];
  const { x, y } = plot.scales;
  return { toX, toY, left: toX(x.min), right: toX(x.max), top: toY(y.max), bottom: toY(y.min) };
}

/** Shades the time before the first model, which would otherwise look like low volume. */
export function layOutWarmUp({ warmUpEnd }, { toX, left, top, bottom }, getColor) {
  if (warmUpEnd == null) return [];
  const end = toX(warmUpEnd);
  const label = { text: "warming up", x: (left + end) / 2, y: bottom - 10, align: "center", fill: getColor("muted") };
  const area = { path: toRectangle(left, top, end, bottom), fill: getColor("page") };
  return end - left > MIN_WARM_UP_LABEL_WIDTH ? [area, label] : [area];
}

export function layOutModelChanges({ modelChanges = [] }, { toX, left, right, top, bottom }, getColor) {
  const isDense = modelChanges.length * MIN_MARK_SPACING > right - left;
  return modelChanges.map(([, time]) => ({
    path: toPolyline([
      [toX(time), bottom],
      [toX(time), isDense ? bottom - 7 : top],
    ]),
    stroke: getColor(isDense ? "muted" : "faint"),
    dash: isDense ? undefined : [3, 3],
  }));
}

/** Shades each run of consecutive intervals. A run of one is an error bar, and a point with no interval has no band. */
export function layOutBands({ series }, centers, { toX, toY }, getColor) {
  return series.flatMap(({ band, color }) =>
    findRuns(band?.low ?? []).map((run) => {
      const toPoints = (bounds) => run.map((index) => [toX(centers[index]), toY(bounds[index])]);
      const path = toPolyline([...toPoints(band.high), ...toPoints(band.low).reverse()]);
      const style = run.length > 1 ? { fill: getColor(color) } : { stroke: getColor(color), width: 9 };
      return { path, opacity: BAND_OPACITY, ...style };
    }),
  );
}

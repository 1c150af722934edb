// Lays out a chart as a self-contained image, with its title, legend and notes.
// The size and the light theme are fixed, so the result does not depend on the viewer's screen.
import { getFrame, layOutBands, layOutModelChanges, layOutWarmUp } from "./overlays.js";
import { BAR_FRACTION, LINE_WIDTH, MAX_BAR_WIDTH, POINT_DIAMETER } from "./plot-options.js";
import { findRuns, makePalette, makePlotOptions, toColumns } from "./plot-options.js";
import { measureText, toPolyline, toRectangle } from "./shapes.js";

const WIDTH = 960;
const PLOT_HEIGHT = 400;
const MARGIN = 24;

/** Returns `{ title, width, height, shapes }`. */
export async function layOutImage(chart) {
  const container = Object.assign(document.createElement("div"), { hidden: true });
  container.dataset.theme = "light";
  document.body.append(container);
  try {
    const getColor = makePalette(container);
    const page = createPage();
    page.addParagraph({ text: chart.title, size: 18, weight: 600, fill: getColor("ink") });
    if (chart.subtitle) page.addParagraph({ text: chart.subtitle, size: 13, fill: getColor("muted") });
    page.addBlock(await layOutPlot(chart, page.height, container), PLOT_HEIGHT);
    page.addLegend(listLegendEntries(chart, getColor), getColor("ink"));
    for (const text of chart.notes ?? []) page.addParagraph({ text, size: 12, fill: getColor("muted") });
    const height = Math.ceil(page.height + MARGIN);
    const background = { path: toRectangle(0, 0, WIDTH, height), fill: getColor("card") };
    return { title: chart.title, width: WIDTH, height, shapes: [background, ...page.shapes] };
  } finally {
    container.remove();
  }
}

const listLegendEntries = ({ series, modelChanges }, getColor) => [
  ...series.map(({ name, color }) => ({ text: name, color: getColor(color), swatchWidth: 10 })),
  ...(modelChanges?.length ? [{ text: "New model", color: getColor("faint"), swatchWidth: 1.5 }] : []),
];

/** Stacks blocks of shapes from top to bottom, and wraps text and legend entries at the right margin. */
function createPage() {
  return {
    shapes: [],
    height: MARGIN / 2,
    addBlock(shapes, height) {
      this.shapes.push(...shapes);
      this.height += height;
    },
    addParagraph(style) {
      const lines = [""];
      for (const word of style.text.split(" ")) {
        const text = `${lines.at(-1)} ${word}`.trim();
        if (measureText({ ...style, text }) <= WIDTH - 2 * MARGIN) lines[lines.length - 1] = text;
        else lines.push(word);
      }
      const lineHeight = 1.5 * style.size;
      for (const text of lines) this.addBlock([{ ...style, text, x: MARGIN, y: this.height + lineHeight }], lineHeight);
    },
    addLegend(entries, fill) {
      let x = Infinity;
      for (const { text, color, swatchWidth } of entries) {
        const width = swatchWidth + 6 + measureText({ text, size: 13 });
        if (x + width > WIDTH - MARGIN) [x, this.height] = [MARGIN, this.height + 20];
        const swatch = { path: toRectangle(x, this.height - 10, x + swatchWidth, this.height), fill: color };
        this.shapes.push(swatch, { text, size: 13, fill, x: x + swatchWidth + 6, y: this.height });
        x += width + 20;
      }
      this.height += 8;
    },
  };
}

/** An off-screen uPlot computes the scales and the ticks, so that they follow the same rules as on the page. */
async function layOutPlot(chart, offsetY, container) {
  const [getColor, columns] = [makePalette(container), toColumns(chart)];
  const options = makePlotOptions(() => chart, getColor);
  const ticksByAxis = [];
  const axes = options.axes.map((axis, axisIndex) => ({
    ...axis,
    values(plot, values, ...rest) {
      const labels = axis.values(plot, values, ...rest);
      ticksByAxis[axisIndex] = values.map((value, index) => ({ value, text: labels[index] }));
      return labels;
    },
  }));
  const size = { width: WIDTH, height: offsetY + PLOT_HEIGHT, padding: [offsetY + 24, 1.5 * MARGIN, 0, MARGIN / 2] };
  const plot = await new Promise(
    (resolve) => new uPlot({ ...options, ...size, axes, hooks: { ready: [resolve] } }, columns, container),
  );
  const frame = getFrame(plot);
  const shapes = [
    ...layOutWarmUp(chart, frame, getColor),
    ...layOutAxes(ticksByAxis, frame, getColor),
    ...layOutModelChanges(chart, frame, getColor),
    ...layOutBands(chart, columns[0], frame, getColor),
    ...(chart.kind === "bars" ? layOutBars : layOutLines)(chart, columns, frame, getColor),
  ];
  plot.destroy();
  return shapes;
}

function layOutAxes([xTicks, yTicks], { toX, toY, left, right, bottom }, getColor) {
  const style = { fill: getColor("muted"), size: 12 };
  return [
    ...xTicks.map(({ value, text }) => ({ ...style, text, x: toX(value), y: bottom + 18, align: "center" })),
    ...yTicks.flatMap(({ value, text }) => [
      { ...style, text, x: left - 6, y: toY(value) + 4, align: "right" },
      {
        path: toPolyline([
          [left, toY(value)],
          [right, toY(value)],
        ]),
        stroke: getColor("line"),
      },
    ]),
  ];
}

function layOutBars({ series, edges }, [centers, ...sums], { toX, toY, bottom }, getColor) {
  const halfWidth = Math.min((toX(edges[1]) - toX(edges[0])) * BAR_FRACTION, MAX_BAR_WIDTH) / 2;
  const toBar = (value, index) =>
    toRectangle(toX(centers[index]) - halfWidth, toY(value), toX(centers[index]) + halfWidth, bottom);
  return series
    .toReversed()
    .map(({ color }, index) => ({ path: sums[index].map(toBar).join(""), fill: getColor(color) }));
}

function layOutLines({ series }, [centers], { toX, toY }, getColor) {
  const radius = POINT_DIAMETER / 2;
  const toDot = ([x, y]) => `M${x - radius},${y}a${radius},${radius} 0 1 0 0,-0.01Z`;
  return series.flatMap(({ values, color }) =>
    findRuns(values).map((run) => {
      const points = run.map((index) => [toX(centers[index]), toY(values[index])]);
      if (points.length === 1) return { path: toDot(points[0]), fill: getColor(color) };
      return { path: toPolyline(points), stroke: getColor(color), width: LINE_WIDTH };
    }),
  );
}

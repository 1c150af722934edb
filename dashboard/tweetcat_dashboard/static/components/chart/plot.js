// Binds a uPlot instance to an element.
import { useLatest, useWindowEvent } from "../../lib/hooks.js";
import { html, useLayoutEffect, useRef, useState } from "../../lib/preact.js";
import { getFrame, layOutBands, layOutModelChanges, layOutWarmUp } from "./overlays.js";
import { makePalette, makePlotOptions, toColumns } from "./plot-options.js";
import { paintShapes } from "./shapes.js";

const MIN_DRAG_PIXELS = 6;
const getColor = makePalette(document.documentElement);

/** `onCursor` receives the `{ index, left }` of the point under the pointer or the keyboard cursor, or null. */
export function Plot({ chart, onCursor }) {
  const [element, plot] = [useRef(), useRef()];
  const latest = useLatest({ chart, onCursor });
  const [theme, setTheme] = useState(document.documentElement.dataset.theme);
  useWindowEvent("themechange", () => setTheme(document.documentElement.dataset.theme));

  useLayoutEffect(() => {
    const getSize = () => ({ width: element.current.clientWidth, height: chart.height });
    const instance = new uPlot({ ...makeInteractiveOptions(latest), ...getSize() }, toColumns(chart), element.current);
    const observer = new ResizeObserver(() => element.current.clientWidth && instance.setSize(getSize()));
    observer.observe(element.current);
    plot.current = instance;
    return () => {
      observer.disconnect();
      instance.destroy();
    };
  }, [theme, chart.series.map(({ color }) => color).join()]);

  useLayoutEffect(
    () => plot.current.setData(toColumns(chart)),
    [JSON.stringify([chart.edges, chart.series, chart.modelChanges, chart.warmUpEnd])],
  );

  function moveCursor(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const { cursor, data } = plot.current;
    const index = Math.max(0, Math.min((cursor.idx ?? data[0].length) + step, data[0].length - 1));
    plot.current.setCursor({ left: plot.current.valToPos(data[0][index], "x"), top: 10 });
  }

  return html`
    <div
      class="plot"
      ref=${element}
      tabindex="0"
      role="img"
      aria-label=${`${chart.title}. Arrow keys read its points.`}
      data-selectable=${Boolean(chart.onSelect)}
      onKeyDown=${moveCursor}
      onBlur=${() => plot.current.setCursor({ left: -10, top: -10 })}
    />
  `;
}

function makeInteractiveOptions(latest) {
  const getChart = () => latest.current.chart;
  const paint = (plot, shapes) => paintShapes(plot.ctx, shapes, uPlot.pxRatio);
  const drawOverlays = (plot) =>
    paint(plot, [
      ...layOutModelChanges(getChart(), getFrame(plot), getColor),
      ...layOutBands(getChart(), plot.data[0], getFrame(plot), getColor),
    ]);

  /** Extends the selection to whole points. */
  function selectRange(plot) {
    const { left, width } = plot.select;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (width < MIN_DRAG_PIXELS) return;
    const { edges, onSelect } = getChart();
    onSelect({ start: edges[plot.posToIdx(left)], end: edges[plot.posToIdx(left + width) + 1] });
  }

  return {
    ...makePlotOptions(getChart, getColor),
    cursor: {
      y: false,
      drag: { x: Boolean(getChart().onSelect), setScale: false },
      points: { show: getChart().kind !== "bars" },
    },
    hooks: {
      drawClear: [(plot) => paint(plot, layOutWarmUp(getChart(), getFrame(plot), getColor))],
      drawAxes: [drawOverlays],
      setCursor: [({ cursor: { idx, left } }) => latest.current.onCursor(idx == null ? null : { index: idx, left })],
      setSelect: [selectRange],
    },
  };
}

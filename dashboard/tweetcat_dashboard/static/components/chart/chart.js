// A time chart, with its legend, its tooltip and the buttons that save it.
import { DAY, formatCount, formatDate, formatDay, formatMinute, formatSecond } from "../../lib/format.js";
import { html, useLayoutEffect, useRef, useState } from "../../lib/preact.js";
import { saveFile } from "../../lib/save-file.js";
import { CategoryLink, Swatch } from "../data.js";
import { Empty } from "../layout.js";
import { layOutImage } from "./image.js";
import { Plot } from "./plot.js";
import { toPngBlob, toSvgBlob } from "./shapes.js";

const IMAGE_ENCODERS = { svg: toSvgBlob, png: toPngBlob };

/**
 * @param {string} chart.title Also the saved image's heading, with `subtitle` under it and `notes` at its foot.
 * @param {"bars" | "lines"} chart.kind Bars are stacked.
 * @param {"percent" | "share"} [chart.scale] "percent" is 0 to 100%, and "share" fits the data. The default is a count.
 * @param {number[]} chart.edges The points' boundaries in Unix seconds: one more than there are points.
 * @param {object[]} chart.series Each is `{ name, values, color, isCategory, band: { low, high } }`. Null is a gap.
 * @param {[string, number][]} [chart.modelChanges] Versions, and the times to mark.
 * @param {number} [chart.warmUpEnd] The time of the first model.
 * @param {Function} [chart.formatValue] Formats a value in the tooltip.
 * @param {Function} [chart.describePoint] Returns the tooltip's heading for a point's index.
 * @param {Function} [chart.onSelect] Receives the `{ start, end }` that the user drags across.
 */
export function Chart(chart) {
  const [cursor, setCursor] = useState(null);
  const { series, modelChanges, edges } = chart;
  const renderLegendEntry = ({ name, color, isCategory }) => html`
    <li key=${name}>
      <${Swatch} color=${color} />
      ${isCategory ? html`<${CategoryLink} name=${name} />` : name}
    </li>
  `;
  return html`
    <div class="chart">
      <${Plot} chart=${chart} onCursor=${setCursor} />
      <div aria-live="polite">
        ${cursor && cursor.index < edges.length - 1 && html`<${Tooltip} chart=${chart} ...${cursor} />`}
      </div>
      <footer>
        <ul class="legend">
          ${(series.length > 1 || series[0].isCategory) && series.map(renderLegendEntry)}
          ${
            modelChanges?.length > 0 &&
            html`
              <li>
                <i class="mark" />
                New model
              </li>
            `
          }
        </ul>
        <${SaveButtons} chart=${chart} />
      </footer>
    </div>
  `;
}

/** Occupies a chart's `height` while there is nothing to draw. */
export const EmptyChart = ({ height, children }) =>
  html`<div class="blank" style=${{ minHeight: `${height}px` }}><${Empty}>${children}<//></div>`;

function SaveButtons({ chart }) {
  async function saveImage(extension) {
    const slug = chart.title
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, "-")
      .slice(0, 60);
    saveFile(await IMAGE_ENCODERS[extension](await layOutImage(chart)), `tweetcat-${slug}.${extension}`);
  }
  const renderButton = (extension) => html`
    <button
      type="button"
      class="link"
      aria-label=${`Save as ${extension.toUpperCase()}`}
      onClick=${() => saveImage(extension)}
    >
      ${extension.toUpperCase()}
    </button>
  `;
  return html`
    <div class="save">
      <span aria-hidden="true">Save</span>
      ${Object.keys(IMAGE_ENCODERS).map(renderButton)}
    </div>
  `;
}

function Tooltip({ chart, index, left }) {
  const { edges, series, modelChanges, formatValue = formatCount, describePoint } = chart;
  const [start, end] = [edges[index], edges[index + 1]];
  const modelChange = modelChanges?.findLast(([, time]) => time >= start && time < end);

  const element = useRef();
  useLayoutEffect(() => {
    const [width, chartWidth] = [element.current.offsetWidth, element.current.offsetParent.clientWidth];
    const besideCursor = left > chartWidth / 2 ? left + 28 - width : left + 56;
    element.current.style.left = `${Math.max(0, Math.min(besideCursor, chartWidth - width))}px`;
  });

  const renderValue = ({ name, color, values, band }) => html`
    <li>
      <${Swatch} color=${color} />
      <span>${name}</span>
      <b>${formatValue(values[index])}</b>
      ${
        band?.low[index] != null &&
        html`<small>${formatValue(band.low[index])}–${formatValue(band.high[index])}</small>`
      }
    </li>
  `;
  return html`
    <div class="readout" ref=${element}>
      <p>${describePoint?.(index) ?? describeInterval(start, end)}</p>
      <ul>
        ${series.map(renderValue)}
      </ul>
      ${modelChange && html`<p>Changed to model ${modelChange[0]}</p>`}
    </div>
  `;
}

function describeInterval(start, end) {
  if (end - start > DAY) return `${formatDay(start)} to ${formatDate(end - 1)}`;
  if (end - start === DAY) return formatDate(start);
  return `${formatDay(start)}, ${end - start < 60 ? formatSecond(start) : formatMinute(start)} UTC`;
}

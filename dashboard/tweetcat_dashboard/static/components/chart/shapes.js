// Vector shapes, and their rendering to a canvas or to SVG.
//
// A path is `{ path, fill, stroke, width, dash, opacity }`, where `path` is SVG path data.
// A text is `{ text, x, y, fill, size, weight, align }`, where `y` is its baseline. Lengths are CSS pixels.
import { h, render } from "../../lib/preact.js";
import { FONT_FAMILY } from "./plot-options.js";

const SVG_ANCHORS = { left: "start", center: "middle", right: "end" };

export const toPolyline = (points) => `M${points.map((point) => point.map((value) => +value.toFixed(2))).join("L")}`;

export const toRectangle = (left, top, right, bottom) =>
  `${toPolyline([
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ])}Z`;

const toCanvasFont = ({ size = 11, weight = 400 }) => `${weight} ${size}px ${FONT_FAMILY}`;

export function measureText(shape) {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.font = toCanvasFont(shape);
  return context.measureText(shape.text).width;
}

export function paintShapes(context, shapes, pixelRatio) {
  for (const shape of shapes) {
    const { path, text, x, y, fill, stroke, width = 1, dash = [], opacity = 1, align = "left" } = shape;
    context.save();
    context.scale(pixelRatio, pixelRatio);
    context.setLineDash(dash);
    Object.assign(context, {
      fillStyle: fill,
      strokeStyle: stroke,
      lineWidth: width,
      lineJoin: "round",
      globalAlpha: opacity,
    });
    if (path) {
      if (fill) context.fill(new Path2D(path));
      if (stroke) context.stroke(new Path2D(path));
    } else {
      Object.assign(context, { font: toCanvasFont(shape), textAlign: align, textBaseline: "alphabetic" });
      context.fillText(text, x, y);
    }
    context.restore();
  }
}

function toSvgElement({ path, text, x, y, fill = "none", stroke, width, dash, opacity, size = 11, weight, align }) {
  if (path)
    return h("path", { d: path, fill, stroke, "stroke-width": width, "stroke-dasharray": dash?.join(" "), opacity });
  return h(
    "text",
    { x, y, fill, "font-size": size, "font-weight": weight, "text-anchor": SVG_ANCHORS[align] },
    toXmlText(text),
  );
}

/** XML cannot represent control characters or lone surrogates, even escaped. */
const toXmlText = (text) => text.toWellFormed().replace(/[\p{Cc}\uFFFE\uFFFF]/gu, " ");

export function toSvgBlob({ title, width, height, shapes }) {
  const container = document.createElement("div");
  const attributes = {
    width,
    height,
    viewBox: `0 0 ${width} ${height}`,
    "font-family": FONT_FAMILY,
    "stroke-linejoin": "round",
  };
  render(h("svg", attributes, h("title", null, toXmlText(title)), shapes.map(toSvgElement)), container);
  return new Blob([new XMLSerializer().serializeToString(container.firstChild)], { type: "image/svg+xml" });
}

/** The shapes are painted directly, since the content security policy forbids loading an SVG blob as an image. */
export function toPngBlob({ width, height, shapes }, pixelRatio = 2) {
  const canvas = new OffscreenCanvas(width * pixelRatio, height * pixelRatio);
  paintShapes(canvas.getContext("2d"), shapes, pixelRatio);
  return canvas.convertToBlob({ type: "image/png" });
}

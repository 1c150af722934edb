// The charts and figures that are drawn from /v1/trends.
import { formatCount, formatDuration, formatList, formatPercent, formatPeriod, formatPlural } from "../lib/format.js";
import { selectRange } from "../lib/period.js";
import { html } from "../lib/preact.js";
import { useStatus } from "../lib/status.js";
import { Chart, EmptyChart } from "./chart/chart.js";
import { Figure } from "./data.js";
import { Banner } from "./layout.js";

export const ACCURACY_CAPTION = "Measured on hashtagged posts only, each labelled with its tags hidden.";
/** A point's precision or recall is not drawn if its denominator is smaller than this. */
const MIN_POINT_SUPPORT = 5;

/** Returns the `Chart` props for the period. Named categories have no warm-up, since the history is rescored. */
export function getTimelineProps({ period, points, model_changes: modelChanges }, isNamed = false) {
  return {
    edges: [...points.map((_, index) => period.start + index * period.width), period.end],
    warmUpEnd: isNamed ? undefined : modelChanges.find(([version]) => Number(version) === 1)?.[1],
    onSelect: selectRange,
  };
}

export function describeVolume({ period, points, totals }) {
  if (!period) return "";
  const undrawnCount = totals.posts - points.reduce((sum, point) => sum + point.posts, 0);
  const undrawn = `. Counted but not drawn: ${formatPlural(undrawnCount, "post")} with no date or an outlying one`;
  return `Posts per ${formatDuration(period.width)}, ${formatPeriod(period)}${undrawnCount > 0 ? undrawn : ""}`;
}

export const describeResolution = ({ period }) =>
  period && `Per ${formatDuration(period.width)}, ${formatPeriod(period)}`;

/** The collector's reason why live accuracy is an overestimate. Every view that shows live accuracy includes it. */
export function AccuracyCaveat() {
  const { accuracy_caveat: caveat } = useStatus();
  return caveat && html`<${Banner} tone="warm">${caveat}<//>`;
}

export function SearchTagNote({ trends: { search_tags: tags, totals } }) {
  if (!tags.length || totals.precision == null || totals.recall == null) return null;
  const [subject, pronoun] = tags.length > 1 ? ["each", "them"] : ["which is", "it"];
  const tagList = formatList(tags.map((tag) => `#${tag}`));
  const sentences = [
    `Accuracy leaves out ${tagList}, ${subject} on over a tenth of the scored hashtagged posts, as a search tag is.`,
    `With ${pronoun}, precision is ${formatPercent(totals.precision)} and recall ${formatPercent(totals.recall)}.`,
  ];
  return html`<p class="note">${sentences.join(" ")}</p>`;
}

export const AccuracyFigures = ({ totals: { precision, recall, hits, said, true: support } }) => html`
  <${Figure} label="Precision" value=${formatPercent(precision)}>
    ${formatCount(hits)} of ${formatPlural(said, "label")} matched a tag
  <//>
  <${Figure} label="Recall" value=${formatPercent(recall)}>
    ${formatCount(hits)} of ${formatPlural(support, "hidden tag")} named
  <//>
`;

export function AccuracyChart({ title, trends, points, height }) {
  const getValues = (metric, denominator) =>
    points.map((point) => (point[denominator] >= MIN_POINT_SUPPORT ? point[metric] : null));
  const series = [
    { name: "Precision", color: "accent", values: getValues("precision", "said") },
    { name: "Recall", color: "series-2", values: getValues("recall", "true") },
  ];
  if (series.every(({ values }) => values.every((value) => value == null))) {
    return html`
      <${EmptyChart} height=${height}>Too few hashtagged posts have been scored in this period to draw a line.<//>
    `;
  }
  return html`
    <${Chart}
      ...${getTimelineProps(trends)}
      title=${title}
      subtitle=${describeResolution(trends)}
      notes=${[ACCURACY_CAPTION]}
      kind="lines"
      scale="percent"
      height=${height}
      series=${series}
      modelChanges=${trends.model_changes}
      formatValue=${formatPercent}
    />
  `;
}

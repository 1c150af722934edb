// The measured accuracy of named categories, live accuracy over time, and the models that are kept.
import { Figure, Table } from "../components/data.js";
import { Card, Empty, Heading } from "../components/layout.js";
import { NamedTable, SAMPLE_CAPTION } from "../components/named/summary.js";
import { PeriodControl } from "../components/period.js";
import { Resource } from "../components/resource.js";
import { ACCURACY_CAPTION, AccuracyCaveat, AccuracyChart, AccuracyFigures } from "../components/trends.js";
import { SearchTagNote, describeResolution } from "../components/trends.js";
import { formatCount, formatDateTime, formatDecimal } from "../lib/format.js";
import { useNamedPage } from "../lib/named.js";
import { getPeriodQuery } from "../lib/period.js";
import { html } from "../lib/preact.js";
import { useEndpoint } from "../lib/resource.js";
import { useStatus } from "../lib/status.js";

const METHOD_PARAGRAPHS = [
  "For live accuracy, each hashtagged post is labelled with its tags hidden, before anything has learned from it. " +
    "The labels are then compared with the tags.",
  "A label counts as wrong whenever the author did not write that tag, however apt it is. " +
    "Posts with no hashtag cannot be checked, and accuracy on them may differ.",
];
const MODEL_KINDS = { hashtag: "Hashtags", named: "Named categories", own: "Your own" };

export function AccuracyView() {
  const hasNamed = useStatus().named.length > 0;
  const trends = useEndpoint("trends", getPeriodQuery(), 2000);
  const models = useEndpoint("models", {}, 5000);
  const lead = hasNamed
    ? "Named categories against your verdicts, and hashtag categories against their tags."
    : ACCURACY_CAPTION;
  return html`
    <${Heading} title="Accuracy" lead=${lead}><${PeriodControl} /><//>
    ${hasNamed && html`<${NamedCard} />`}
    <${Resource} resource=${trends}>${renderLiveAccuracy}<//>
    <div class="columns top">
      <${Card} title="Models" note="Newest first. Times are the posts’ own, in UTC, as on the chart.">
        <${Resource} resource=${models}>${renderModels}<//>
      <//>
      <${Card} title="How it is measured">
        <div class="prose">
          ${METHOD_PARAGRAPHS.map((text) => html`<p>${text}</p>`)}
        </div>
      <//>
    </div>
  `;
}

const NamedCard = () => html`
  <${Card} title="Named categories" note=${SAMPLE_CAPTION}>
    <${Resource} resource=${useNamedPage()}>
      ${({ categories }) => html`<${NamedTable} categories=${categories} />`}
    <//>
  <//>
`;

function renderLiveAccuracy(trends) {
  const { headline, totals } = trends;
  if (!totals.said && !totals.true) {
    return html`
      <${Card} title="Live accuracy of hashtags">
        <p class="note">No hashtagged post has been scored in this period.</p>
      <//>
    `;
  }
  return html`
    <h2 class="section">Live accuracy of hashtags</h2>
    <${AccuracyCaveat} />
    <dl class="figures">
      <${AccuracyFigures} totals=${headline} />
      <${Figure} label="F0.5" value=${formatDecimal(headline.f05)}>both in one, favouring precision<//>
      <${Figure} label="New models" value=${formatCount(trends.model_changes.length)}>took over in this period<//>
    </dl>
    <${SearchTagNote} trends=${trends} />
    <${Card} title="Precision and recall" note=${describeResolution(trends)}>
      <${AccuracyChart} title="Precision and recall" trends=${trends} points=${trends.headline_points} height=${280} />
    <//>
  `;
}

function describeCoverage({ kind, current, from_post_at: startTime }) {
  if (kind === "named") return current ? "All remembered posts" : "Replaced";
  return startTime == null ? "None yet" : `From ${formatDateTime(startTime)}`;
}

function renderModels({ models }) {
  if (!models.length) return html`<${Empty}>No model has been published yet.<//>`;
  const columns = [
    [
      "Version",
      ({ version, current }) => html`
        <span class="named">
          ${version}${current && html`<span class="badge">in use</span>`}
        </span>
      `,
    ],
    [
      "For",
      ({ kind, method }) => html`
        ${MODEL_KINDS[kind]}
        <small>${method}</small>
      `,
    ],
    ["Posts labelled", describeCoverage, "wide"],
    ["Trained on", ({ facts }) => formatCount(facts.posts), "number"],
    ["Categories", ({ facts }) => formatCount(facts.categories), "number wide"],
  ];
  return html`<${Table} columns=${columns} rows=${models} getKey=${({ version }) => version} />`;
}

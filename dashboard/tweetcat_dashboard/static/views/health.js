// The pipeline itself: throughput, lag, services, and the input that was dropped or rejected.
import { Chart, EmptyChart } from "../components/chart/chart.js";
import { Figure, Ranking, Table } from "../components/data.js";
import { Card, Empty, Heading } from "../components/layout.js";
import { LlmCard } from "../components/named/llm.js";
import { NumberedList, getPageQuery } from "../components/pager.js";
import { Resource } from "../components/resource.js";
import { formatCount, formatDateTime, formatRate } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { useEndpoint } from "../lib/resource.js";
import { useStatus } from "../lib/status.js";

const STATE_TONES = { healthy: "good", unhealthy: "bad", silent: "bad", failed: "bad", stopped: "quiet" };
const SAMPLE_INTERVAL_SECONDS = 2;
/** A longer interval between samples means that the dashboard was not running. */
const MAX_SAMPLE_GAP_SECONDS = 10;
const CHART_HEIGHT = 160;
const DEAD_LETTER_PAGE_SIZE = 8;

export function HealthView() {
  const status = useStatus();
  const activity = useEndpoint("activity", {}, SAMPLE_INTERVAL_SECONDS * 1000);
  const droppedCount = Object.values(status.dropped).reduce((sum, postCount) => sum + postCount, 0);
  const renderCharts = ({ pulse }) => html`
    <div class="columns even">
      <${ActivityCard}
        title="Throughput"
        note="Posts labelled a second"
        samples=${pulse}
        metric="posts_per_second"
        color="accent"
      />
      <${ActivityCard} title="Lag" note="Posts waiting for a worker" samples=${pulse} metric="lag" color="series-2" />
    </div>
  `;
  return html`
    <${Heading}
      title="Health"
      lead="How the pipeline is running. Times here are the clock’s, in UTC, not the posts’ own."
    />
    <dl class="figures">
      <${Figure} label="Throughput" value=${formatRate(status.posts_per_second)}>posts labelled a second<//>
      <${Figure} label="Lag" value=${formatCount(status.lag)}>
        ${status.lag_is_exact ? "posts" : "posts and transaction markers"} waiting for a worker
      <//>
      <${Figure} label="Dropped" value=${formatCount(droppedCount)}>posts filtered out on purpose<//>
      <${Figure} label="Dead letters" value=${formatCount(status.dead_letters)}>inputs that could not be used<//>
    </dl>
    <${Resource} resource=${activity}>${renderCharts}<//>
    <${Card} title="Services"><${ServiceTable} services=${status.services} /><//>
    <${LlmCard} />
    <div class="columns even top">
      <div class="stack">
        <${Card} title="Dropped posts" note="Filtered out before labelling, since the collector started">
          <${ReasonList} postCounts=${status.dropped}>Nothing has been dropped.<//>
        <//>
        <${Card} title="Not learned from" note="Labelled and kept, but skipped by the trainer">
          <${ReasonList} postCounts=${status.not_learned}>The trainer has skipped nothing.<//>
        <//>
      </div>
      <${DeadLettersCard} commands=${status.dead_letter_commands} />
    </div>
  `;
}

/** Inserts an empty sample at the start of each gap, which breaks the line. */
const markGaps = (samples) =>
  samples.flatMap((sample, index) =>
    samples[index + 1]?.at - sample.at > MAX_SAMPLE_GAP_SECONDS
      ? [sample, { at: sample.at + SAMPLE_INTERVAL_SECONDS }]
      : [sample],
  );

function ActivityCard({ title, note, samples, metric, color }) {
  const points = markGaps(samples);
  const renderChart = () => html`
    <${Chart}
      title=${title}
      subtitle=${note}
      kind="lines"
      height=${CHART_HEIGHT}
      edges=${[...points.map(({ at }) => at), points.at(-1).at + SAMPLE_INTERVAL_SECONDS]}
      series=${[{ name: note, color, values: points.map((point) => point[metric] ?? null) }]}
      formatValue=${formatRate}
    />
  `;
  return html`
    <${Card} title=${title} note=${note}>
      ${samples.length > 1 ? renderChart() : html`<${EmptyChart} height=${CHART_HEIGHT}>Taking the first readings…<//>`}
    <//>
  `;
}

/** `children` is the message for an empty list. */
function ReasonList({ postCounts, children }) {
  const entries = Object.entries(postCounts).sort(([, a], [, b]) => b - a);
  if (!entries.length) return html`<${Empty}>${children}<//>`;
  return html`
    <${Ranking}
      rows=${entries.map(([reason, postCount]) => [reason.replace(/[_-]/g, " "), postCount, formatCount(postCount)])}
    />
  `;
}

function ServiceTable({ services }) {
  if (!services.length) return html`<${Empty}>No service has reported to this log.<//>`;
  const columns = [
    [
      "Service",
      ({ service, replaced, instance }) => html`
        <span class="name">${service}${replaced && " (replaced)"}</span>
        <small>${instance}</small>
      `,
    ],
    [
      "State",
      ({ state, message }) => html`
        <span class="state" data-tone=${STATE_TONES[state]}>${state}</span>
        <small>${message}</small>
      `,
    ],
    ["Model", ({ model }) => model ?? "–", "wide"],
    ["Posts", ({ posts }) => formatCount(posts), "number"],
    ["A second", (service) => formatRate(service.posts_per_second), "number wide"],
    ["Lag", ({ lag }) => formatCount(lag), "number wide"],
  ];
  return html`
    <${Table} columns=${columns} rows=${services} getKey=${({ service, instance }) => `${service} ${instance}`} />
  `;
}

function DeadLettersCard({ commands }) {
  const resource = useEndpoint("dead-letters", getPageQuery(DEAD_LETTER_PAGE_SIZE), 2000);
  function renderLetter({ reason, service, origin, at, times }) {
    const details = [service, origin, formatDateTime(at), times > 1 && `read ${formatCount(times)} times`];
    return html`
      <li>
        ${reason}
        <small>${details.filter(Boolean).join(" · ")}</small>
      </li>
    `;
  }
  function renderPage({ count, dead_letters: letters }) {
    if (!count) return html`<${Empty}>No input is waiting to be corrected.<//>`;
    return html`
      <${NumberedList} pageSize=${DEAD_LETTER_PAGE_SIZE} itemCount=${count}>
        <ol class="lines">
          ${letters.map(renderLetter)}
        </ol>
      <//>
      <div class="stack commands after">
        <p class="note">Read them in full:</p>
        <pre>${commands.read}</pre>
        <p class="note">Once they are corrected, replay them:</p>
        <pre>${commands.replay}</pre>
      </div>
    `;
  }
  return html`<${Card} title="Dead letters"><${Resource} resource=${resource}>${renderPage}<//><//>`;
}

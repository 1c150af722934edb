// The first screen: what tweetcat does, shown with the pipeline's own figures.
import { LatestAlertsCard } from "../components/alerts.js";
import { Chart, EmptyChart } from "../components/chart/chart.js";
import { CategoryLink, Figure } from "../components/data.js";
import { Card, Empty, Heading, MoreLink } from "../components/layout.js";
import { NewCategoryLink } from "../components/named/summary.js";
import { PeriodControl } from "../components/period.js";
import { ChipKey } from "../components/posts/labels.js";
import { PostList, usePostList } from "../components/posts/post-list.js";
import { Resource } from "../components/resource.js";
import { AccuracyCaveat, SearchTagNote, describeVolume, getTimelineProps } from "../components/trends.js";
import { TryBox } from "../components/try-box.js";
import { makeHref } from "../lib/address.js";
import {
  DAY,
  formatCount,
  formatDay,
  formatList,
  formatMinute,
  formatPercent,
  formatRate,
  formatShare,
} from "../lib/format.js";
import { getPeriodQuery } from "../lib/period.js";
import { html } from "../lib/preact.js";
import { useEndpoint } from "../lib/resource.js";
import { useStatus } from "../lib/status.js";

const CHART_HEIGHT = 228;
const MAX_SPARKLINE_BARS = 16;

export function OverviewView() {
  const hasNamed = useStatus().named.length > 0;
  const trends = useEndpoint("trends", getPeriodQuery(), 2000);
  const postList = usePostList({ predicted: true, ...getPeriodQuery() }, { pageSize: 5, isPaged: false });
  const [title, lead] = hasNamed
    ? [
        "Your categories, on every post",
        "tweetcat learns the categories that you name, and what each hashtag is about.",
      ]
    : [
        "Topics, learned from hashtags",
        "tweetcat learns what each hashtag is about, then labels every post, tagged or not.",
      ];

  const renderTrends = (data) => html`
    <${PipelineSteps} trends=${data} />
    <${AccuracyCaveat} />
    <${SearchTagNote} trends=${data} />
    <div class="columns">
      <${VolumeCard} trends=${data} isNamed=${hasNamed} />
      <${Card} title="Rising and new" note="Share of posts, against the time before">
        <${RisingList} trends=${data} />
      <//>
    </div>
  `;
  const streamLink = html`<${MoreLink} href=${makeHref("stream", { predicted: true })}>All<//>`;
  return html`
    <${Heading} title=${title} lead=${lead}>
      <${NewCategoryLink} />
      <${PeriodControl} />
    <//>
    <${Resource} resource=${trends}>${renderTrends}<//>
    <${LatestAlertsCard} />
    <div class="columns top">
      <${Card}
        title="Latest predictions"
        note=${html`<${ChipKey} />`}
        tools=${streamLink}
      >
        <${PostList} ...${postList}>
          Posts appear here when the model gives them a label that their author did not write.
        <//>
      <//>
      <${Card} title="Try it" note="See a text’s labels, and the words behind them"><${TryBox} /><//>
    </div>
  `;
}

function PipelineSteps({ trends: { totals, headline, categories } }) {
  const status = useStatus();
  const { model, named, llm, posts_per_second: postsPerSecond } = status;
  const isNamedByUser = named.length > 0 || status.own_model;
  const teachers = formatList(
    [isNamedByUser && "you", llm?.enabled && "an LLM", status.has_hashtag_model && "hashtags"].filter(Boolean),
  );
  return html`
    <dl class="figures steps">
      <${Figure} label="Read" value=${formatCount(totals.posts)}>
        ${postsPerSecond > 0 ? `posts, now ${formatRate(postsPerSecond)} a second` : "posts in this period"}
      <//>
      <${Figure} label="Learn" value=${formatCount(categories)}>
        ${model ? `categories, taught by ${teachers}` : "categories; no model yet"}
      <//>
      <${Figure} label="Label" value=${formatPercent(totals.posts ? totals.inferred / totals.posts : null)}>
        of posts gained a label that their author did not write
      <//>
      <${CheckFigure} headline=${headline} />
    </dl>
  `;
}

function CheckFigure({ headline: { precision, recall } }) {
  const { model, named } = useStatus();
  const hasLiveAccuracy = precision != null && recall != null;
  if (!model && !hasLiveAccuracy)
    return html`<${Figure} label="Check" value="–">Accuracy is measured once there is a model<//>`;
  if (!hasLiveAccuracy && named.length) return html`<${SampleCheckFigure} />`;
  if (!hasLiveAccuracy) {
    return html`<${Figure} label="Check" value="–">No label in this period could be checked against a hashtag<//>`;
  }
  const basis = named.length ? "in guessing hidden hashtags" : "on hashtagged posts, with their tags hidden";
  return html`
    <${Figure} label="Check" value=${formatPercent(precision)}>
      <a href=${makeHref("accuracy")}>precision</a>
      ${` and ${formatPercent(recall)} recall ${basis}`}
    <//>
  `;
}

function SampleCheckFigure() {
  const categories = useEndpoint("named", {}, 5000).data?.categories;
  const measuredCount = categories?.filter(({ reviews_needed: remainingCounts }) => !remainingCounts.both).length;
  return html`
    <${Figure} label="Check" value=${categories ? `${measuredCount} of ${categories.length}` : "–"}>
      named categories are measured, by your answers in${" "}
      <a href=${makeHref("review")}>Review</a>
    <//>
  `;
}

function VolumeCard({ trends, isNamed }) {
  const title = isNamed ? "Named categories" : "Largest categories";
  const toSeries = ({ name, posts }, index) => ({
    name,
    values: posts,
    color: `series-${index + 1}`,
    isCategory: true,
  });
  const series = (isNamed ? trends.named : trends.largest).map(toSeries);
  const note = describeVolume(trends);
  return html`
    <${Card}
      title=${title}
      note=${note}
      tools=${html`<${MoreLink} href=${makeHref("categories")}>All<//>`}
    >
      ${
        series.length
          ? html`
              <${Chart}
                ...${getTimelineProps(trends, isNamed)}
                title=${title}
                subtitle=${note}
                kind="bars"
                height=${CHART_HEIGHT}
                series=${series}
              />
            `
          : html`<${EmptyChart} height=${CHART_HEIGHT}>No post in this period has been given a category.<//>`
      }
    <//>
  `;
}

function RisingList({ trends: { rising, period } }) {
  if (!rising.length) return html`<${Empty}>Nothing is rising or new in this period.<//>`;
  const formatTime = period.end - period.start > DAY ? formatDay : formatMinute;
  const renderCategory = ({ name, rise, posts }) => html`
    <li key=${name}>
      <div>
        <${CategoryLink} name=${name} />
        <small>${formatShare(rise.share)} of posts since ${formatTime(rise.since)}</small>
      </div>
      <${Sparkline} values=${posts} />
      ${
        rise.growth == null
          ? html`<span class="badge">new</span>`
          : html`<span class="number">×${formatRate(rise.growth)}</span>`
      }
    </li>
  `;
  return html`
    <ol class="rising">
      ${rising.map(renderCategory)}
    </ol>
  `;
}

function Sparkline({ values }) {
  const groupSize = Math.ceil(values.length / MAX_SPARKLINE_BARS);
  const sums = [];
  for (let end = values.length; end > 0; end -= groupSize) {
    sums.unshift(values.slice(Math.max(0, end - groupSize), end).reduce((sum, value) => sum + value));
  }
  const maxSum = Math.max(...sums);
  return html`
    <span class="spark" aria-hidden="true">
      ${sums.map((sum) => html`<i style=${{ "--share": (sum / maxSum).toFixed(2) }} />`)}
    </span>
  `;
}

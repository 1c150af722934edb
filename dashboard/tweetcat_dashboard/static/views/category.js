// One category: its volume, terms, accuracy, posts and mistakes.
import { Chart, EmptyChart } from "../components/chart/chart.js";
import { ChoiceFilter } from "../components/controls.js";
import { Figure, Ranking } from "../components/data.js";
import { Card, Empty, Heading, MoreLink } from "../components/layout.js";
import { MissingCategory } from "../components/named/deleted.js";
import { NamedNotices, SAMPLE_CAPTION, SampleFigures } from "../components/named/summary.js";
import { PeriodControl } from "../components/period.js";
import { PostList, usePostList } from "../components/posts/post-list.js";
import { Resource } from "../components/resource.js";
import { ACCURACY_CAPTION, AccuracyCaveat, AccuracyChart, AccuracyFigures } from "../components/trends.js";
import { describeVolume, getTimelineProps } from "../components/trends.js";
import { getChoice, getParameter, makeHref, updateParameters } from "../lib/address.js";
import { getJson } from "../lib/api.js";
import { formatCount, formatDecimal } from "../lib/format.js";
import { getPeriodQuery } from "../lib/period.js";
import { html, useLayoutEffect } from "../lib/preact.js";
import { useResource } from "../lib/resource.js";
import { useStatus } from "../lib/status.js";

const CHART_HEIGHT = 170;
const MAX_TERMS = 15;
const LIST_TITLES = { recent: "Recent", wrong: "Wrongly given", missed: "Missed" };
const LIST_NOTES = {
  recent: "The latest posts with this label.",
  wrong: "The author chose other tags. The label may still be apt.",
  missed: "The author used this tag, and with it hidden the model did not name it. These are a sample.",
};

export function CategoryView() {
  const { pipeline } = useStatus();
  const name = getParameter("name");
  if (!name)
    return html`
      <${Heading}
        title="Category"
        lead=${html`<${MoreLink} href=${makeHref("categories")}>Choose one<//>`}
      />
    `;
  return pipeline
    ? html`<${PipelineCategory} name=${name} />`
    : html`
        <${Heading} title=${name} />
        <${TermsCard} name=${name} />
      `;
}

/** `trends` is null for an unknown or deleted category, and `namedCategory` is undefined for a hashtag. */
async function fetchCategory(query) {
  const ignoreNotFound = (error) => (error.status === 404 ? null : Promise.reject(error));
  const [trends, namedPage] = await Promise.all([getJson("trends", query).catch(ignoreNotFound), getJson("named")]);
  return { trends, namedPage, namedCategory: namedPage.categories.find(({ name }) => name === trends?.category) };
}

function PipelineCategory({ name }) {
  const resource = useResource(fetchCategory, { ...getPeriodQuery(), category: name }, 1500);
  const { trends, namedPage, namedCategory } = resource.data ?? {};
  const currentName = trends?.category ?? name;
  useLayoutEffect(() => {
    if (currentName !== name) updateParameters({ name: currentName }, { replace: true });
  }, [currentName]);

  if (trends === null) {
    return html`
      <${Heading} title=${name} />
      <${MissingCategory} name=${name} deleted=${namedPage.deleted} onRestore=${resource.reload} />
    `;
  }
  const streamLink = html`<${MoreLink} href=${makeHref("stream", { category: name })}>Search or export its posts<//>`;
  const namedLinks = html`
    <a class="button primary" href=${makeHref("review", { name })}>Review</a>
    <a class="button" href=${makeHref("define", { name })}>Edit</a>
  `;
  const details = html`
    <div class="columns top reversed">
      <${PostsCard} name=${name} hasMistakeLists=${!namedCategory} />
      <${TermsCard} name=${name} />
    </div>
  `;
  return html`
    <${Heading}
      title=${name}
      lead=${html`${namedCategory && describeDefinition(namedCategory)}${streamLink}`}
    >
      ${namedCategory && namedLinks}
      <${PeriodControl} />
    <//>
    <${Resource} resource=${resource}>
      ${(data) => html`<${namedCategory ? NamedSummary : HashtagSummary} ...${data} />`}
    <//>
    ${trends && details}
  `;
}

function describeDefinition({ definition: { description }, defined_in: source }) {
  return [description && `${description.replace(/\.$/, "")}. `, source === "settings" && "From the settings file. "];
}

const NamedSummary = ({ trends, namedPage, namedCategory }) => html`
  <${NamedNotices} page=${namedPage} categories=${[namedCategory]} />
  <dl class="figures">
    <${VolumeFigures} totals=${trends.totals} />
    <${SampleFigures} category=${namedCategory} />
  </dl>
  <p class="note">${SAMPLE_CAPTION}</p>
  <${VolumeCard} trends=${trends} />
`;

const HashtagSummary = ({ trends }) => html`
  <${AccuracyCaveat} />
  <dl class="figures">
    <${VolumeFigures} totals=${trends.totals} />
    <${AccuracyFigures} totals=${trends.totals} />
  </dl>
  <div class="columns even">
    <${VolumeCard} trends=${trends} />
    <${Card} title="Live accuracy" note=${ACCURACY_CAPTION}>
      <${AccuracyChart}
        title=${`Precision and recall of ${trends.category}`}
        trends=${trends}
        points=${trends.points}
        height=${CHART_HEIGHT}
      />
    <//>
  </div>
`;

const VolumeFigures = ({ totals }) => html`
  <${Figure} label="Posts" value=${formatCount(totals.posts)}>have this label in the period<//>
  <${Figure} label="Predicted" value=${formatCount(totals.inferred)}>of them, by the model alone<//>
`;

function VolumeCard({ trends }) {
  const series = [
    {
      name: "Tagged by the author",
      color: "faint",
      values: trends.points.map(({ posts, inferred }) => posts - inferred),
    },
    { name: "Predicted", color: "accent", values: trends.points.map(({ inferred }) => inferred) },
  ];
  const renderChart = () => html`
    <${Chart}
      ...${getTimelineProps(trends, trends.is_named)}
      title=${`Posts labelled ${trends.category}`}
      subtitle=${describeVolume(trends)}
      kind="bars"
      height=${CHART_HEIGHT}
      series=${series}
    />
  `;
  return html`
    <${Card} title="Volume" note=${describeVolume(trends)}>
      ${
        trends.totals.posts
          ? renderChart()
          : html`<${EmptyChart} height=${CHART_HEIGHT}>No post has this label in this period.<//>`
      }
    <//>
  `;
}

function TermsCard({ name }) {
  const hasModel = Boolean(useStatus().model);
  const resource = useResource(
    () => (hasModel ? getJson("terms", { category: name }) : { terms: [] }),
    { name, hasModel },
    5000,
  );
  function renderTerms({ terms }) {
    if (!terms.length) return html`<${Empty}>The model has no terms for this category yet.<//>`;
    return html`
      <${Ranking} rows=${terms.slice(0, MAX_TERMS).map(([term, weight]) => [term, weight, formatDecimal(weight)])} />
    `;
  }
  return html`
    <${Card} title="Strongest terms" note="What speaks most for it in the current model">
      <${Resource} resource=${resource}>${renderTerms}<//>
    <//>
  `;
}

function PostsCard({ name, hasMistakeLists }) {
  const list = hasMistakeLists ? getChoice("list", LIST_TITLES, "recent") : "recent";
  const postList = usePostList(
    { ...getPeriodQuery(), category: name, mistake: list !== "recent" && list },
    { pageSize: 10 },
  );
  const listChoice = html`
    <${ChoiceFilter} name="list" label="Posts to show" options=${LIST_TITLES} defaultValue="recent" />
  `;
  return html`
    <${Card} title="Posts" note=${LIST_NOTES[list]} tools=${hasMistakeLists && listChoice}>
      <${PostList} ...${postList}>
        ${list === "recent" ? "No remembered post in this period has this label." : "No such mistake is remembered."}
      <//>
    <//>
  `;
}

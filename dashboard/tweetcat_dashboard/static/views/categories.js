// Every category: the named ones, and then the hashtags, largest first.
import { CheckboxFilter, TextFilter } from "../components/controls.js";
import { Bar, CategoryLink, Table } from "../components/data.js";
import { Card, Empty, Heading } from "../components/layout.js";
import { DeletedCard, DeletionBanner } from "../components/named/deleted.js";
import { LlmCard } from "../components/named/llm.js";
import { NamedNotices, NamedTable, NewCategoryLink, SAMPLE_CAPTION } from "../components/named/summary.js";
import { NumberedList, getPageQuery } from "../components/pager.js";
import { PeriodControl } from "../components/period.js";
import { Resource } from "../components/resource.js";
import { ACCURACY_CAPTION, AccuracyCaveat } from "../components/trends.js";
import { getFlag, getParameter, makeHref } from "../lib/address.js";
import { getJson } from "../lib/api.js";
import { formatCount, formatPercent, formatPlural } from "../lib/format.js";
import { getPeriodQuery } from "../lib/period.js";
import { html } from "../lib/preact.js";
import { useEndpoint, useResource } from "../lib/resource.js";
import { useStatus } from "../lib/status.js";

const PAGE_SIZE = 100;

export function CategoriesView() {
  if (!useStatus().pipeline) {
    return html`
      <${Heading} title="Categories" lead="The labels that this model can give." />
      <div class="card"><${CategoryList} /></div>
    `;
  }
  return html`
    <${Heading} title="Categories" lead="Those that you name, and those that the feed’s hashtags bring.">
      <${PeriodControl} />
    <//>
    <${NamedSection} />
    <${LlmCard} />
    <${AccuracyCaveat} />
    <${Card} title="Hashtag categories" note="A hashtag becomes a category once people use it enough">
      <${CategoryList} />
    <//>
  `;
}

async function fetchNamedWithVolumes(period) {
  const [page, volumes] = await Promise.all([getJson("named"), getJson("categories", { ...period, named: true })]);
  return { ...page, postCounts: new Map(volumes.categories.map(({ name, posts }) => [name, posts])) };
}

function NamedSection() {
  const named = useResource(fetchNamedWithVolumes, getPeriodQuery(), 2000);
  function renderTable({ categories, postCounts }) {
    if (!categories.length) return html`<p class="note">None yet. A name and a line about it are enough.</p>`;
    const postsColumn = ["Posts", ({ name }) => formatCount(postCounts.get(name)), "number"];
    return html`
      <${NamedTable} categories=${categories} extraColumns=${[postsColumn]} />
      <p class="note after">${SAMPLE_CAPTION}</p>
    `;
  }
  const tools = html`
    <div class="actions">
      <a class="button" href=${makeHref("suggestions")}>Suggestions</a>
      <${NewCategoryLink} />
    </div>
  `;
  const deletedProps = { deleted: named.data?.deleted ?? [], onRestore: named.reload };
  return html`
    <${DeletionBanner} ...${deletedProps} />
    ${named.data && html`<${NamedNotices} page=${named.data} />`}
    <${Card} title="Named categories" note="Your own subjects" tools=${tools}>
      <${Resource} resource=${named}>${renderTable}<//>
    <//>
    <${DeletedCard} ...${deletedProps} />
  `;
}

function CategoryList() {
  const { pipeline } = useStatus();
  const [search, showsAdult] = [getParameter("search"), getFlag("adult")];
  const query = {
    ...getPeriodQuery(),
    ...getPageQuery(PAGE_SIZE),
    search,
    named: pipeline && "false",
    hide_sensitive: !showsAdult,
  };
  const resource = useEndpoint("categories", query, 3000);

  const caption = pipeline && ` Precision and recall: ${ACCURACY_CAPTION.toLowerCase()}`;
  function renderCategories({ count, categories }) {
    if (!categories.length)
      return html`<${Empty}>${search ? "No category has that in its name." : "No categories yet."}<//>`;
    return html`
      <${pipeline ? VolumeTable : NameList} categories=${categories} />
      <p class="note after">${formatPlural(count, "category", "categories")}.${caption}</p>
    `;
  }
  return html`
    <div class="toolbar centered before">
      <${TextFilter} name="search" aria-label="Find a category" placeholder="Find a category" />
      ${
        (showsAdult || resource.data?.hidden > 0) &&
        html`<${CheckboxFilter} name="adult" label="Show adult hashtags" />`
      }
    </div>
    <${Resource} resource=${resource}>
      ${(page) => html`<${NumberedList} pageSize=${PAGE_SIZE} itemCount=${page.count}>${renderCategories(page)}<//>`}
    <//>
  `;
}

const NameList = ({ categories }) => html`
  <ul class="names">
    ${categories.map(({ name }) => html`<li key=${name}><${CategoryLink} name=${name} /></li>`)}
  </ul>
`;

function VolumeTable({ categories }) {
  const renderName = ({ name, rise }) => html`
    <span class="named">
      <${CategoryLink} name=${name} />
      ${rise && html`<span class="badge wide">${rise.growth == null ? "new" : "rising"}</span>`}
    </span>
  `;
  const columns = [
    ["Category", renderName],
    ["", ({ posts }) => html`<${Bar} fraction=${posts / (categories[0].posts || 1)} />`, "wide gauge"],
    ["Posts", ({ posts }) => formatCount(posts), "number"],
    ["Predicted", ({ inferred }) => formatCount(inferred), "number wide"],
    ["Precision", ({ precision }) => formatPercent(precision), "number"],
    ["Recall", ({ recall }) => formatPercent(recall), "number"],
  ];
  return html`<${Table} columns=${columns} rows=${categories} />`;
}

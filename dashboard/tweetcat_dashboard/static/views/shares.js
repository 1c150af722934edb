// Each category's estimated share of the posts over time, and the report.
import { LatestAlertsCard } from "../components/alerts.js";
import { EmptyChart } from "../components/chart/chart.js";
import { Field, renderOptions } from "../components/controls.js";
import { DownloadButton } from "../components/download.js";
import { Card, Heading } from "../components/layout.js";
import { PeriodControl } from "../components/period.js";
import { Resource } from "../components/resource.js";
import { CHART_HEIGHT, SharesChart, SharesTable, describeIntervals } from "../components/shares.js";
import { getChoice, getParameter, makeHref, updateParameters } from "../lib/address.js";
import { describeError, getWithoutTimeout } from "../lib/api.js";
import { formatPlural } from "../lib/format.js";
import { getPeriodQuery } from "../lib/period.js";
import { html } from "../lib/preact.js";
import { useResource } from "../lib/resource.js";
import { useStatus } from "../lib/status.js";

const RESOLUTIONS = { day: "Day", week: "Week", month: "Month", all: "Whole period" };

/** For an unknown category, it returns no shares, a `message`, and the categories that can be selected instead. */
async function fetchShares({ hasModel, ...query }) {
  if (!hasModel) return { shares: [], caveats: [], message: "Shares appear here once there is a model." };
  const fetchPage = async (category) => (await getWithoutTimeout("shares", { ...query, category })).json();
  try {
    return { ...(await fetchPage(query.category)), groupedBy: query.group };
  } catch (error) {
    if (error.status !== 404 || !query.category) throw error;
    const { named, hashtags } = await fetchPage(null);
    return { named, hashtags, shares: [], caveats: [], message: describeError(error) };
  }
}

export function SharesView() {
  const { fields, model } = useStatus();
  const query = {
    by: getChoice("by", RESOLUTIONS, "day"),
    category: getParameter("category"),
    group: fields.includes(getParameter("group")) ? getParameter("group") : "",
    ...getPeriodQuery(),
  };
  const shares = useResource(fetchShares, { ...query, hasModel: Boolean(model) }, 5000);
  const bindSelect = (name) => ({
    value: query[name],
    onChange: (event) => updateParameters({ [name]: event.target.value }),
  });

  const groupField = html`
    <${Field} label="Group by">
      <select ...${bindSelect("group")}>
        <option value="">Nothing</option>
        ${renderOptions(fields)}
      </select>
    <//>
  `;
  const tools = html`
    <div class="actions">
      <${DownloadButton} path="shares" query=${{ ...query, format: "csv" }} fileName="tweetcat-shares.csv">
        Download CSV
      <//>
      <${DownloadButton} isPrimary path="report" query=${query} fileName="tweetcat-report.html">Download report<//>
    </div>
  `;
  return html`
    <${Heading} title="Shares" lead="How much of the feed is about each category, and how that changes.">
      <${PeriodControl} />
    <//>
    <${Card}
      title="Share of posts"
      note=${shares.data?.shares.length > 0 && describeIntervals(shares.data.shares)}
      tools=${tools}
    >
      <div class="toolbar before">
        <${Field} label="Category">
          <select ...${bindSelect("category")}>
            ${renderCategoryOptions(shares.data ?? {}, query.category)}
          </select>
        <//>
        <${Field} label="Share per">
          <select ...${bindSelect("by")}>
            ${Object.entries(RESOLUTIONS).map(([value, title]) => html`<option value=${value}>${title}</option>`)}
          </select>
        <//>
        ${fields.length > 0 && groupField}
      </div>
      <${Resource} resource=${shares}>${renderShares}<//>
    <//>
    <${LatestAlertsCard} />
  `;
}

function renderCategoryOptions({ named = [], hashtags = [] }, selectedName) {
  const renderGroup = (label, names) =>
    names.length > 0 && html`<optgroup label=${label}>${renderOptions(names)}</optgroup>`;
  const isUnlisted = selectedName && ![...named, ...hashtags].includes(selectedName);
  return html`
    <option value="">${named.length ? "Named categories" : "Largest categories"}</option>
    ${isUnlisted ? renderOptions([selectedName]) : null} ${renderGroup("Named", named)}
    ${renderGroup("Hashtags", hashtags)}
  `;
}

function renderShares(page) {
  if (!page.shares.length) {
    return html`
      <${EmptyChart} height=${CHART_HEIGHT}>${page.message ?? "No post in this period has a date and a category."}<//>
    `;
  }
  return html`
    <${page.by === "all" ? SharesTable : SharesChart} page=${page} />
    <div class="stack after">
      ${page.caveats.map((caveat) => html`<p class="note">${caveat}</p>`)}
      <${ReviewLink} page=${page} />
    </div>
  `;
}

/** Only a named category can be reviewed. For any other, the caveats say how to get an interval. */
function ReviewLink({ page: { shares: rows, named, posts_to_check: postCount } }) {
  const name = rows.find(({ basis, category }) => basis === "model only" && named.includes(category))?.category;
  if (!name) return null;
  const href = makeHref("review", { name, purpose: "measure" });
  return html`<p><a href=${href}>Check ${formatPlural(postCount, "post")} for ${name}</a></p>`;
}

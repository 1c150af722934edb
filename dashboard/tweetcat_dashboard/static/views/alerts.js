// The period's spike alerts, newest first, with those of their examples that are still retained.
import { NO_ALERTS, describeRise, describeWindow, makeAlertPostsHref, useAlerts } from "../components/alerts.js";
import { makeCategoryHref } from "../components/data.js";
import { Card, Empty, Heading, MoreLink } from "../components/layout.js";
import { NumberedList, getPageQuery } from "../components/pager.js";
import { PeriodControl } from "../components/period.js";
import { ExampleList } from "../components/posts/post.js";
import { Resource } from "../components/resource.js";
import { formatCount } from "../lib/format.js";
import { html } from "../lib/preact.js";

const PAGE_SIZE = 10;

export function AlertsView() {
  const alerts = useAlerts(getPageQuery(PAGE_SIZE));
  const renderPage = (page) => html`
    <${NumberedList} pageSize=${PAGE_SIZE} itemCount=${page.count}>
      <div class="stack">
        ${page.alerts.map((alert) => html`<${AlertCard} key=${alert.id} alert=${alert} />`)}
      </div>
      ${!page.alerts.length && html`<${Empty}>${NO_ALERTS}<//>`}
    <//>
  `;
  return html`
    <${Heading} title="Spike alerts" lead="Times when a category’s share jumped, against the week before.">
      <${PeriodControl} />
    <//>
    <${Resource} resource=${alerts}>${renderPage}<//>
  `;
}

function AlertCard({ alert }) {
  const counts = `${formatCount(alert.matches)} of ${formatCount(alert.posts)}`;
  const note = `${describeRise(alert)}: ${counts}, ${describeWindow(alert)}`;
  const tools = html`
    <div class="actions">
      <${MoreLink} href=${makeAlertPostsHref(alert)}>Its posts<//>
      <${MoreLink} href=${makeCategoryHref(alert.category)}>Category<//>
    </div>
  `;
  return html`
    <${Card} title=${alert.category} note=${note} tools=${tools}><${ExampleList} examples=${alert.examples} /><//>
  `;
}

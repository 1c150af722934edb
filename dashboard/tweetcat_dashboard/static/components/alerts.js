// Spike alerts: their wording, their links, and a card of the latest.
import { makeHref } from "../lib/address.js";
import { formatPeriod, formatShare, parseTime } from "../lib/format.js";
import { getPeriodQuery } from "../lib/period.js";
import { html } from "../lib/preact.js";
import { useEndpoint } from "../lib/resource.js";
import { CategoryLink } from "./data.js";
import { Card, MoreLink } from "./layout.js";
import { Resource } from "./resource.js";

export const NO_ALERTS = "No category’s share has jumped in this period.";

export const useAlerts = (query) =>
  useEndpoint("alerts", { ...query, ...getPeriodQuery(), hide_sensitive: true }, 3000);

export const describeRise = ({ share, usual_share: usualShare }) =>
  `${formatShare(share)} of posts, up from ${formatShare(usualShare)}`;

export const describeWindow = ({ since, at }) => formatPeriod({ start: parseTime(since), end: parseTime(at) });

export const makeAlertPostsHref = ({ category, from, to }) => makeHref("stream", { category, span: null, from, to });

export function LatestAlertsCard() {
  const alerts = useAlerts({ limit: 3 });
  const renderAlert = (alert) => html`
    <li key=${alert.id}>
      <${CategoryLink} name=${alert.category} />
      ${` reached ${describeRise(alert)}. `}
      <a class="note" href=${makeAlertPostsHref(alert)}>Posts of ${describeWindow(alert)}</a>
    </li>
  `;
  const renderList = (page) =>
    page.alerts.length
      ? html`
          <ol class="lines">
            ${page.alerts.map(renderAlert)}
          </ol>
        `
      : html`<p class="note">${NO_ALERTS}</p>`;
  return html`
    <${Card}
      title="Spike alerts"
      tools=${html`<${MoreLink} href=${makeHref("alerts")}>All<//>`}
    >
      <${Resource} resource=${alerts}>${renderList}<//>
    <//>
  `;
}

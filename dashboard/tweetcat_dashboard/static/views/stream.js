// The labelled stream: live, filtered, paged and exported.
import { DownloadButton } from "../components/download.js";
import { Banner, Card, Heading, renderBackticks } from "../components/layout.js";
import { PeriodControl } from "../components/period.js";
import { ColumnsCard, FiltersCard, getPostFilter } from "../components/posts/filters.js";
import { ChipKey } from "../components/posts/labels.js";
import { PostList, usePostList } from "../components/posts/post-list.js";
import { getParameter, toSearchParams, updateParameters } from "../lib/address.js";
import { formatPlural } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { useEndpoint } from "../lib/resource.js";
import { useStatus } from "../lib/status.js";

export function StreamView() {
  const { fields } = useStatus();
  const filter = getPostFilter();
  const postList = usePostList(filter, { pageSize: 30 });
  const isPaused = Boolean(getParameter("before"));
  const togglePause = () => updateParameters({ before: !isPaused && postList.resource.data?.current });

  const tools = html`
    <div class="tools">
      <${MatchCount} filter=${filter} />
      <button type="button" onClick=${togglePause}>${isPaused ? "Resume" : "Pause"}</button>
      <${DownloadButton} isPrimary path="export.csv" query=${filter} fileName="tweetcat.csv">Download CSV<//>
    </div>
  `;
  return html`
    <${Heading} title="Stream" lead="The latest posts first. Choose a label to see why it was given, or to correct it.">
      <${PeriodControl} />
    <//>
    <${PruningNotice} />
    <div class="columns top aside-first">
      <div class="stack">
        <${FiltersCard} />
        ${fields.length > 0 && html`<${ColumnsCard} />`}
      </div>
      <${Card}
        title="Posts"
        note=${html`<${ChipKey} />`}
        tools=${tools}
      >
        <${PostList} ...${postList}><${EmptyReason} filter=${filter} isPaused=${isPaused} /><//>
      <//>
    </div>
  `;
}

/** Counting may read every post, so it is polled less often than the list. */
function MatchCount({ filter }) {
  const { state, data } = useEndpoint("count", filter, 3000);
  return html`<span class="count" data-state=${state}>${data && formatPlural(data.count, "post")}</span>`;
}

function EmptyReason({ filter, isPaused }) {
  const { dropped } = useStatus();
  if (filter.untagged && dropped["no hashtag"]) {
    return renderBackticks("Posts with no hashtag are being dropped. Collect with `--keep-untagged`.");
  }
  if (isPaused) return "No older post matches.";
  return String(toSearchParams(filter)) === "span=all" ? "No posts yet." : "No remembered post matches.";
}

function PruningNotice() {
  const { for_size: countForSize, for_age: countForAge } = useStatus().pruned;
  const renderCause = (postCount, cause) =>
    postCount > 0 &&
    renderBackticks(`${formatPlural(postCount, "post")} can no longer be searched or exported: ${cause}. `);
  if (!countForSize && !countForAge) return null;
  return html`
    <${Banner} tone="quiet">
      ${renderCause(countForSize, "a live feed’s oldest posts go to stay within `history_mb`")}
      ${renderCause(countForAge, "posts go once they are older than `retention_hours`")}
    <//>
  `;
}

// A live list of labelled posts, which stops advancing while it is being read.
import { getParameter } from "../../lib/address.js";
import { getJson } from "../../lib/api.js";
import { html, useRef } from "../../lib/preact.js";
import { useResource } from "../../lib/resource.js";
import { fetchVerdicts } from "../../lib/verdicts.js";
import { Empty } from "../layout.js";
import { PagedList } from "../pager.js";
import { Resource } from "../resource.js";
import { LabeledPost } from "./labeled-post.js";
import { toPostItems } from "./post.js";

const POINTER_HOLD_MS = 2000;

/**
 * Polls /v1/posts with `filter`. If `isPaged`, the URL's `before` selects the page. Returns the props of `PostList`.
 * While the list is being read, the same page is requested again, so a deleted post still disappears from it.
 */
export function usePostList(filter, { pageSize, isPaged = true }) {
  const [element, pointerMovedAt] = [useRef(), useRef(-Infinity)];
  const isBeingRead = () =>
    performance.now() - pointerMovedAt.current < POINTER_HOLD_MS ||
    element.current?.querySelector(":focus-visible, .why") ||
    (!getSelection().isCollapsed && element.current?.contains(getSelection().anchorNode));

  async function loadPage(query) {
    const isHeld = () => resource.state !== "loading" && resource.data && isBeingRead();
    const wasHeld = isHeld();
    const page = await getJson("posts", wasHeld ? { ...query, before: resource.data.current } : query);
    const verdicts = await fetchVerdicts(page.posts);
    // If reading began during the requests, the newer page could displace the post that is being read.
    return !wasHeld && isHeld() ? resource.data : { ...page, verdicts };
  }
  const resource = useResource(
    loadPage,
    { ...filter, before: isPaged && getParameter("before"), limit: pageSize },
    1000,
  );
  return { resource, isPaged, element, onPointerMove: () => (pointerMovedAt.current = performance.now()) };
}

/** `children` is the message for an empty list. */
export function PostList({ resource, isPaged, element, onPointerMove, children }) {
  function renderPage(page) {
    const renderItem = (item) => html`
      <${LabeledPost}
        key=${item.post.id}
        item=${item}
        verdicts=${page.verdicts.filter(({ id }) => id === item.post.id)}
        onChange=${resource.reload}
      />
    `;
    return html`
      <${PagedList}
        titles=${["Newer posts", "Older posts"]}
        previous=${isPaged && getParameter("before") && { before: page.newer }}
        next=${isPaged && page.older && { before: page.older }}
      >
        <ol class="posts" ref=${element} onPointerMove=${onPointerMove}>
          ${toPostItems(page).map(renderItem)}
        </ol>
        ${!page.posts.length && html`<${Empty}>${children}<//>`}
      <//>
    `;
  }
  return html`<${Resource} resource=${resource}>${renderPage}<//>`;
}

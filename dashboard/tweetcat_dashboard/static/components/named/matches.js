// The posts that match a draft definition: by its words at once, and by meaning when the posts have been embedded.
import { postJson } from "../../lib/api.js";
import { useDebounced, useTimeout } from "../../lib/hooks.js";
import { html } from "../../lib/preact.js";
import { useResource } from "../../lib/resource.js";
import { Card, Empty } from "../layout.js";
import { PlainPostList, toPostItems } from "../posts/post.js";
import { Resource } from "../resource.js";

const NOTES = { words: "Remembered posts that hold its words", meaning: "Recent posts that are closest in meaning" };

/** A blank draft is sent too, which starts the embedding of the posts while the name is being typed. */
async function fetchMatches(draft) {
  const page = await postJson("matches?by=meaning", draft);
  return Object.values(draft).some((value) => value.length) ? page : null;
}

export function MatchesCard({ draft }) {
  const matches = useResource(fetchMatches, JSON.parse(useDebounced(JSON.stringify(draft), 250)), null);
  const { data, error } = matches;
  useTimeout(matches.reload, data?.improving || (error && !error.status) ? 1000 : null, [data, error]);

  function renderMatches(page) {
    if (!page) return html`<${Empty}>Posts appear here as you type.<//>`;
    if (!page.posts.length) return html`<${Empty}>No remembered post matches yet. Try more words.<//>`;
    return html`<${PlainPostList} items=${toPostItems(page)} />`;
  }
  return html`
    <${Card}
      title="Best matches"
      note=${data && `${NOTES[data.by]}${data.improving ? ". Still comparing by meaning" : ""}`}
    >
      <${Resource} resource=${matches}>${renderMatches}<//>
    <//>
  `;
}

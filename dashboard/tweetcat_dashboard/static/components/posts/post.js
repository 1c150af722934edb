// A post's text and metadata. An item is `{ post, link, sensitive }`.
import { formatDateTime, parseTime } from "../../lib/format.js";
import { html, useRef, useState } from "../../lib/preact.js";
import { PostText } from "./labels.js";

const MAX_INLINE_FIELDS = 6;

/** Converts the parallel arrays of an API response to items. */
export const toPostItems = ({ posts, links, sensitive }) =>
  posts.map((post, index) => ({ post, link: links[index], sensitive: sensitive[index] }));

/** The `children` of a `sensitive` post are not in the document until the reader asks for them. */
export function PostFrame({ item: { post, sensitive }, children }) {
  const [isRevealed, setIsRevealed] = useState(false);
  const element = useRef();
  function revealPost() {
    setIsRevealed(true);
    element.current.focus({ preventScroll: true });
  }
  const renderWarning = () => html`
    <p class="covered">
      <span class="note">Its author marked this post as adult or graphic (${post.content_labels.join(", ")}).</span>
      <button type="button" onClick=${revealPost}>Show post</button>
    </p>
  `;
  return html`
    <li class="post" data-id=${post.id} tabindex="-1" ref=${element}>
      ${sensitive && !isRevealed ? renderWarning() : children}
    </li>
  `;
}

export function PostMetadata({ item: { post, link } }) {
  const site = post.source === "x" ? "X" : "Bluesky";
  return html`
    <span class="meta">
      ${post.content_labels?.map((contentLabel) => html`<span class="badge">${contentLabel}</span>`)}
      ${post.created_at && html`<time datetime=${post.created_at}>${formatDateTime(parseTime(post.created_at))}</time>`}
      ${
        link &&
        html`
          <a href=${link} target="_blank" rel="noopener noreferrer" aria-label=${`Open on ${site}`}>${site} ↗</a>
        `
      }
    </span>
  `;
}

/** The user's kept columns. */
export function PostFields({ fields }) {
  const [isExpanded, setIsExpanded] = useState(false);
  const entries = Object.entries(fields ?? {}).filter(([, value]) => value != null && value !== "");
  if (!entries.length) return null;
  const visibleEntries = isExpanded ? entries : entries.slice(0, MAX_INLINE_FIELDS);
  const hiddenCount = entries.length - visibleEntries.length;
  function renderField([name, value]) {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return html`
      <li key=${name} title=${text}>
        ${`${name} `}
        <b dir="auto">${text}</b>
      </li>
    `;
  }
  return html`
    <ul class="fields">
      ${visibleEntries.map(renderField)}
      ${
        hiddenCount > 0 &&
        html`
          <li><button type="button" class="link" onClick=${() => setIsExpanded(true)}>${hiddenCount} more</button></li>
        `
      }
    </ul>
  `;
}

/** Posts without their labels. */
export function PlainPostList({ items }) {
  const renderItem = (item) => html`
    <${PostFrame} key=${item.post.id} item=${item}>
      <${PostText} text=${item.post.text} />
      <footer>
        <${PostFields} fields=${item.post.fields} />
        <${PostMetadata} item=${item} />
      </footer>
    <//>
  `;
  return html`
    <ol class="posts">
      ${items.map(renderItem)}
    </ol>
  `;
}

/** The examples of an alert or a suggestion. */
export const ExampleList = ({ examples }) =>
  examples.length
    ? html`<${PlainPostList} items=${examples} />`
    : html`<p class="note">Its example posts are no longer remembered.</p>`;

// Subjects that no named category covers. Each can be added as a category, under any name.
import { makeCategoryHref } from "../components/data.js";
import { Card, Empty, Heading } from "../components/layout.js";
import { MAX_NAME_LENGTH } from "../components/named/manage.js";
import { ExampleList } from "../components/posts/post.js";
import { ActionError, Resource } from "../components/resource.js";
import { getJson, postJson, putJson } from "../lib/api.js";
import { formatShare } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { useResource } from "../lib/resource.js";
import { useStatusReload } from "../lib/status.js";

const EMPTY_MESSAGES = {
  working: "Looking for subjects in the remembered posts. This can take a minute, and goes on if you leave the page.",
  ready: "No large subject was found that your categories do not cover.",
};

const startSearch = () => postJson("suggestions", {});

async function fetchSuggestions() {
  const page = await getJson("suggestions");
  return page.state === "unasked" ? startSearch() : page;
}

export function SuggestionsView() {
  const resource = useResource(fetchSuggestions, {}, 1500);
  const search = useAction();
  const renderCard = (suggestion) =>
    html`<${SuggestionCard} key=${suggestion.name} suggestion=${suggestion} onAdd=${resource.reload} />`;
  const renderPage = ({ state, problem, suggestions }) => html`
    <div role="status" hidden=${suggestions.length > 0}>
      <${Empty}>${!suggestions.length && (EMPTY_MESSAGES[state] ?? `No suggestions could be made. ${problem}`)}<//>
    </div>
    <div class="suggestions">${suggestions.map(renderCard)}</div>
  `;
  return html`
    <${Heading} title="Suggestions" lead="Large subjects that no named category covers, from every period.">
      <button
        type="button"
        aria-busy=${resource.data?.state === "working"}
        onClick=${() => search.run(() => startSearch().then(resource.reload))}
      >
        Search again
      </button>
    <//>
    <${ActionError} action=${search} />
    <${Resource} resource=${resource}>${renderPage}<//>
  `;
}

function SuggestionCard({ suggestion, onAdd }) {
  const { definition, share, examples, defined_as: addedName } = suggestion;
  const [name, setName] = useState(suggestion.name);
  const [action, reloadStatus, addedLink, wasAddedHere] = [useAction(), useStatusReload(), useRef(), useRef(false)];
  // The link replaces the button that had the focus.
  useLayoutEffect(() => {
    if (wasAddedHere.current) addedLink.current?.focus();
  }, [addedName]);

  function addCategory(event) {
    event.preventDefault();
    action.run(async () => {
      await putJson("named?create=true", {
        ...definition,
        name,
        subject: name === suggestion.name ? "" : suggestion.name,
      });
      wasAddedHere.current = true;
      await Promise.all([reloadStatus(), onAdd()]);
    });
  }

  const form = html`
    <form class="inline before" onSubmit=${addCategory}>
      <input
        required
        maxlength=${MAX_NAME_LENGTH}
        aria-label=${`Name for ${suggestion.name}`}
        value=${name}
        onInput=${(event) => setName(event.target.value)}
      />
      <button class="primary" aria-label=${`Add ${name}`} aria-busy=${action.isPending}>Add</button>
    </form>
  `;
  const link = html`
    <a class="button" ref=${addedLink} href=${makeCategoryHref(addedName)} aria-label=${`Added: open ${addedName}`}>
      Added ✓
    </a>
  `;
  const terms = [...(definition.keywords ?? []), ...(definition.hashtags ?? []).map((tag) => `#${tag}`)];
  return html`
    <${Card} title=${addedName ?? suggestion.name} note=${`${formatShare(share)} of posts`} tools=${addedName && link}>
      ${!addedName && form}
      ${!addedName && html`<${ActionError} action=${action} lead="It was not added." />`}
      <p class="terms">${terms.join(", ")}</p>
      <${ExampleList} examples=${examples} />
    <//>
  `;
}

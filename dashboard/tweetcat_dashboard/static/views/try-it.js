// The text box, with each label's words highlighted, beside the categories that the model knows.
import { makeCategoryHref } from "../components/data.js";
import { Card, Empty, Heading, MoreLink } from "../components/layout.js";
import { Resource } from "../components/resource.js";
import { TryBox } from "../components/try-box.js";
import { makeHref } from "../lib/address.js";
import { formatPlural } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { useEndpoint } from "../lib/resource.js";

const MAX_LISTED_CATEGORIES = 30;

export const TryItView = () => html`
  <${Heading}
    title="Try it"
    lead="Type a text to see its labels and the evidence for each. Nothing is stored or learned from."
  />
  <div class="columns top">
    <div class="card roomy"><${TryBox} isDetailed /></div>
    <${KnownCategoriesCard} />
  </div>
`;

function KnownCategoriesCard() {
  const resource = useEndpoint("categories", { limit: MAX_LISTED_CATEGORIES }, 10_000);
  function renderCategories({ count, categories }) {
    if (!count) return html`<${Empty}>No categories yet.<//>`;
    const link = html`
      <${MoreLink} href=${makeHref("categories")}>All ${formatPlural(count, "category", "categories")}<//>
    `;
    return html`
      <div class="chips">
        ${categories.map(
          ({ name }) => html`<a class="chip" key=${name} href=${makeCategoryHref(name)}><span>${name}</span></a>`,
        )}
      </div>
      ${count > MAX_LISTED_CATEGORIES && html`<p class="after">${link}</p>`}
    `;
  }
  return html`
    <${Card} title="What the model knows" note="It gives only these labels.">
      <${Resource} resource=${resource}>${renderCategories}<//>
    <//>
  `;
}

// The Stream's filters, which are URL parameters.
import {
  getFlag,
  getParameter,
  getParameterList,
  getParameters,
  updateFilters,
  updateParameters,
} from "../../lib/address.js";
import { formatCount } from "../../lib/format.js";
import { getPeriodQuery } from "../../lib/period.js";
import { html } from "../../lib/preact.js";
import { useEndpoint } from "../../lib/resource.js";
import { useStatus } from "../../lib/status.js";
import { CheckboxFilter, Field, TextFilter, renderOptions } from "../controls.js";
import { Ranking } from "../data.js";
import { Card } from "../layout.js";
import { Resource } from "../resource.js";

const MAX_GROUPS = 20;
const SEARCH_EXAMPLES = [
  ["war peace", "both words"],
  ["ukraine -russia", "the first, without the second"],
  ["tube OR bus", "either word"],
  ['"voting rights"', "that phrase"],
  ["vaccin*", "words that begin so"],
  ['"voting right*"', "a prefix in a phrase"],
  ["#nato", "that hashtag"],
];

/** Returns the API's query parameters for the filters and the period. */
export const getPostFilter = () => ({
  ...getParameters(["search", "category", "min_score"]),
  predicted: getFlag("predicted"),
  untagged: getFlag("untagged"),
  field: getParameterList("field"),
  ...getPeriodQuery(),
});

export function FiltersCard() {
  const categories = useEndpoint(
    "categories",
    { search: getParameter("category"), limit: 20, hide_sensitive: true },
    null,
  );
  return html`
    <${Card} title="Filters" note="They apply to the download too">
      <div class="stack" role="search">
        <div>
          <${Field} label="Search"><${TextFilter} name="search" placeholder='word, "a phrase", -not, a OR b' /><//>
          <${SearchHelp} />
        </div>
        <div class="pair wide-first">
          <${Field} label="Category"><${TextFilter} name="category" list="names" placeholder="All categories" /><//>
          <${Field} label="Minimum score">
            <${TextFilter} name="min_score" type="number" min="0" max="1" step="0.05" placeholder="0 to 1" />
          <//>
        </div>
        <div class="checks">
          <${CheckboxFilter} name="predicted" label="With a prediction" />
          <${CheckboxFilter} name="untagged" label="With no hashtag" />
        </div>
        <${ActiveFieldFilters} />
      </div>
      <datalist id="names">
        ${categories.data?.categories.map(({ name }) => html`<option key=${name} value=${name} />`)}
      </datalist>
    <//>
  `;
}

const SearchHelp = () => html`
  <details class="help">
    <summary>Search syntax</summary>
    <dl>
      ${SEARCH_EXAMPLES.map(
        ([query, meaning]) => html`
          <dt><code>${query}</code></dt>
          <dd>${meaning}</dd>
        `,
      )}
    </dl>
  </details>
`;

/** `fieldFilter` is `NAME:VALUE`. */
function toggleFieldFilter(fieldFilter) {
  const current = getParameterList("field");
  updateFilters({
    field: current.includes(fieldFilter) ? current.filter((other) => other !== fieldFilter) : [...current, fieldFilter],
  });
}

function ActiveFieldFilters() {
  const renderChip = (fieldFilter) => html`
    <button
      type="button"
      class="chip"
      key=${fieldFilter}
      aria-label=${`Remove the filter ${fieldFilter}`}
      onClick=${() => toggleFieldFilter(fieldFilter)}
    >
      <span>${fieldFilter}</span>
      <b>✕</b>
    </button>
  `;
  const fieldFilters = getParameterList("field");
  return fieldFilters.length > 0 && html`<div class="chips">${fieldFilters.map(renderChip)}</div>`;
}

/** Counts the matching posts by the values of one kept column. Each value is also a filter. */
export function ColumnsCard() {
  const { fields } = useStatus();
  const name = fields.includes(getParameter("group")) ? getParameter("group") : fields[0];
  const filter = getPostFilter();
  // The column's own filters are left out, so that its other values can still be selected.
  const otherFields = filter.field.filter((fieldFilter) => !fieldFilter.startsWith(`${name}:`));
  const groups = useEndpoint("fields", { ...filter, field: otherFields, name, limit: MAX_GROUPS }, 3000);

  function renderGroups(page) {
    const renderCheckbox = (value, fieldFilter = `${page.name}:${value}`) => html`
      <label class="check" title=${value}>
        <input
          type="checkbox"
          checked=${filter.field.includes(fieldFilter)}
          onChange=${() => toggleFieldFilter(fieldFilter)}
        />
        <span dir="auto">
          ${value || html`<i>no value</i>`}
        </span>
      </label>
    `;
    if (!page.values.length) return html`<p class="note">No post matches.</p>`;
    return html`
      <${Ranking} rows=${page.values.map(({ value, posts }) => [renderCheckbox(value), posts, formatCount(posts)])} />
      ${
        page.count > page.values.length &&
        html`<p class="note after">The largest ${page.values.length} of ${formatCount(page.count)} values.</p>`
      }
    `;
  }
  return html`
    <${Card} title="Your columns" note="Tick a value to filter by it">
      <div class="stack">
        <${Field} label="Group by">
          <select value=${name} onChange=${(event) => updateParameters({ group: event.target.value })}>
            ${renderOptions(fields)}
          </select>
        <//>
        <${Resource} resource=${groups}>${renderGroups}<//>
      </div>
    <//>
  `;
}
